// Generated from protocol/perfetto.proto by protocol/generate/run.

pub mod trace_config {
    pub const BUFFERS: u32 = 1;
    pub const DATA_SOURCES: u32 = 2;
    pub const DURATION_MS: u32 = 3;
    pub const WRITE_INTO_FILE: u32 = 8;
    pub const DEFERRED_START: u32 = 12;
    pub const TRIGGER_CONFIG: u32 = 17;
    pub const COMPRESSION_TYPE: u32 = 24;
    pub mod buffer_config {
        pub const SIZE_KB: u32 = 1;
        pub const FILL_POLICY: u32 = 4;
        pub const NAME: u32 = 7;
    }
    pub mod data_source {
        pub const CONFIG: u32 = 1;
    }
    pub mod trigger_config {}
}
pub mod data_source_config {
    pub const NAME: u32 = 1;
    pub const TARGET_BUFFER: u32 = 2;
    pub const TARGET_BUFFER_NAME: u32 = 11;
    pub const FTRACE_CONFIG: u32 = 100;
    pub const CHROME_CONFIG: u32 = 101;
    pub const PROCESS_STATS_CONFIG: u32 = 103;
    pub const SYS_STATS_CONFIG: u32 = 104;
    pub const PERF_EVENT_CONFIG: u32 = 111;
    pub const TRACK_EVENT_CONFIG: u32 = 113;
}
pub mod ftrace_config {
    pub const FTRACE_EVENTS: u32 = 1;
}
pub mod process_stats_config {
    pub const PROC_STATS_POLL_MS: u32 = 4;
}
pub mod sys_stats_config {
    pub const MEMINFO_PERIOD_MS: u32 = 1;
    pub const STAT_PERIOD_MS: u32 = 5;
}
pub mod perf_event_config {
    pub const SAMPLING_FREQUENCY: u32 = 2;
    pub const TIMEBASE: u32 = 15;
    pub const CALLSTACK_SAMPLING: u32 = 16;
    pub mod timebase {
        pub const PERIOD: u32 = 1;
        pub const FREQUENCY: u32 = 2;
        pub const COUNTER: u32 = 4;
    }
    pub mod callstack_sampling {
        pub const SCOPE: u32 = 1;
    }
}
pub mod chrome_config {
    pub const TRACE_CONFIG: u32 = 1;
    pub const PRIVACY_FILTERING_ENABLED: u32 = 2;
    pub const CONVERT_TO_LEGACY_JSON: u32 = 3;
}
pub mod track_event_config {
    pub const DISABLED_CATEGORIES: u32 = 1;
    pub const ENABLED_CATEGORIES: u32 = 2;
    pub const DISABLED_TAGS: u32 = 3;
    pub const ENABLED_TAGS: u32 = 4;
    pub const FILTER_DEBUG_ANNOTATIONS: u32 = 7;
    pub const FILTER_DYNAMIC_EVENT_NAMES: u32 = 9;
}
pub mod track_event_descriptor {
    pub const AVAILABLE_CATEGORIES: u32 = 1;
}
pub mod track_event_category {
    pub const NAME: u32 = 1;
    pub const DESCRIPTION: u32 = 2;
    pub const TAGS: u32 = 3;
}
pub mod trace {
    pub const PACKET: u32 = 1;
}
pub mod trace_packet {
    pub const PROCESS_TREE: u32 = 2;
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const PROCESS_STATS: u32 = 9;
    pub const TRUSTED_PACKET_SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACE_STATS: u32 = 35;
    pub const INCREMENTAL_STATE_CLEARED: u32 = 41;
    pub const PREVIOUS_PACKET_DROPPED: u32 = 42;
    pub const PROCESS_DESCRIPTOR: u32 = 43;
    pub const THREAD_DESCRIPTOR: u32 = 44;
    pub const COMPRESSED_PACKETS: u32 = 50;
    pub const STREAMING_PROFILE_PACKET: u32 = 54;
    pub const TIMESTAMP_CLOCK_ID: u32 = 58;
    pub const TRACE_PACKET_DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const PERF_SAMPLE: u32 = 66;
    pub const SMAPS_PACKET: u32 = 68;
    pub const SERVICE_EVENT: u32 = 69;
    pub const MEMORY_TRACKER_SNAPSHOT: u32 = 73;
    pub const TRUSTED_PID: u32 = 79;
    pub const MACHINE_ID: u32 = 98;
    pub const ZSTD_COMPRESSED_PACKETS: u32 = 133;
    pub const CDP_TRACE_MARKS: u32 = 1971;
    pub const CDP_TRACE_MANIFEST: u32 = 1972;
    pub const CDP_TRACE_WAIT: u32 = 1973;
}
pub mod tracing_service_event {
    pub const TRACING_DISABLED: u32 = 5;
}
pub mod trace_packet_defaults {
    pub const TRACK_EVENT_DEFAULTS: u32 = 11;
    pub const TIMESTAMP_CLOCK_ID: u32 = 58;
}
pub mod track_event_defaults {
    pub const TRACK_UUID: u32 = 11;
    pub const EXTRA_COUNTER_TRACK_UUIDS: u32 = 31;
    pub const EXTRA_DOUBLE_COUNTER_TRACK_UUIDS: u32 = 45;
}
pub mod trace_stats {
    pub const BUFFER_STATS: u32 = 1;
    pub mod buffer_stats {
        pub const CHUNKS_OVERWRITTEN: u32 = 3;
        pub const CHUNKS_DISCARDED: u32 = 18;
    }
}
pub mod clock_snapshot {
    pub const CLOCKS: u32 = 1;
    pub const PRIMARY_TRACE_CLOCK: u32 = 2;
    pub mod clock {
        pub const CLOCK_ID: u32 = 1;
        pub const TIMESTAMP: u32 = 2;
        pub const IS_INCREMENTAL: u32 = 3;
        pub const UNIT_MULTIPLIER_NS: u32 = 4;
    }
}
pub mod track_descriptor {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT_UUID: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const STATIC_NAME: u32 = 10;
    pub const SIBLING_ORDER_RANK: u32 = 12;
}
pub mod process_descriptor {
    pub const PID: u32 = 1;
    pub const CMDLINE: u32 = 2;
    pub const LEGACY_SORT_INDEX: u32 = 3;
    pub const PROCESS_NAME: u32 = 6;
    pub const PROCESS_LABELS: u32 = 8;
}
pub mod thread_descriptor {
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const LEGACY_SORT_INDEX: u32 = 3;
    pub const THREAD_NAME: u32 = 5;
    pub const REFERENCE_TIMESTAMP_US: u32 = 6;
    pub const REFERENCE_THREAD_TIME_US: u32 = 7;
}
pub mod counter_descriptor {
    pub const TYPE: u32 = 1;
    pub const CATEGORIES: u32 = 2;
    pub const UNIT_MULTIPLIER: u32 = 4;
    pub const IS_INCREMENTAL: u32 = 5;
}
pub mod track_event {
    pub const TIMESTAMP_DELTA_US: u32 = 1;
    pub const THREAD_TIME_DELTA_US: u32 = 2;
    pub const CATEGORY_IIDS: u32 = 3;
    pub const DEBUG_ANNOTATIONS: u32 = 4;
    pub const LEGACY_EVENT: u32 = 6;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const EXTRA_COUNTER_VALUES: u32 = 12;
    pub const TIMESTAMP_ABSOLUTE_US: u32 = 16;
    pub const THREAD_TIME_ABSOLUTE_US: u32 = 17;
    pub const CATEGORIES: u32 = 22;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
    pub const EXTRA_COUNTER_TRACK_UUIDS: u32 = 31;
    pub const SOURCE_LOCATION: u32 = 33;
    pub const SOURCE_LOCATION_IID: u32 = 34;
    pub const FLOW_IDS_OLD: u32 = 36;
    pub const TERMINATING_FLOW_IDS_OLD: u32 = 42;
    pub const DOUBLE_COUNTER_VALUE: u32 = 44;
    pub const EXTRA_DOUBLE_COUNTER_TRACK_UUIDS: u32 = 45;
    pub const EXTRA_DOUBLE_COUNTER_VALUES: u32 = 46;
    pub const FLOW_IDS: u32 = 47;
    pub const TERMINATING_FLOW_IDS: u32 = 48;
    pub mod legacy_event {
        pub const NAME_IID: u32 = 1;
        pub const PHASE: u32 = 2;
        pub const DURATION_US: u32 = 3;
        pub const THREAD_DURATION_US: u32 = 4;
        pub const UNSCOPED_ID: u32 = 6;
        pub const ID_SCOPE: u32 = 7;
        pub const BIND_ID: u32 = 8;
        pub const LOCAL_ID: u32 = 10;
        pub const GLOBAL_ID: u32 = 11;
        pub const BIND_TO_ENCLOSING: u32 = 12;
        pub const FLOW_DIRECTION: u32 = 13;
        pub const INSTANT_EVENT_SCOPE: u32 = 14;
        pub const PID_OVERRIDE: u32 = 18;
        pub const TID_OVERRIDE: u32 = 19;
    }
}
pub mod debug_annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL_VALUE: u32 = 2;
    pub const UINT_VALUE: u32 = 3;
    pub const INT_VALUE: u32 = 4;
    pub const DOUBLE_VALUE: u32 = 5;
    pub const STRING_VALUE: u32 = 6;
    pub const POINTER_VALUE: u32 = 7;
    pub const NESTED_VALUE: u32 = 8;
    pub const LEGACY_JSON_VALUE: u32 = 9;
    pub const NAME: u32 = 10;
    pub const DICT_ENTRIES: u32 = 11;
    pub const ARRAY_VALUES: u32 = 12;
    pub const STRING_VALUE_IID: u32 = 17;
    pub mod nested_value {
        pub const NESTED_TYPE: u32 = 1;
        pub const DICT_KEYS: u32 = 2;
        pub const DICT_VALUES: u32 = 3;
        pub const ARRAY_VALUES: u32 = 4;
        pub const INT_VALUE: u32 = 5;
        pub const DOUBLE_VALUE: u32 = 6;
        pub const BOOL_VALUE: u32 = 7;
        pub const STRING_VALUE: u32 = 8;
    }
}
pub mod interned_data {
    pub const EVENT_CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const DEBUG_ANNOTATION_NAMES: u32 = 3;
    pub const SOURCE_LOCATIONS: u32 = 4;
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const MAPPING_PATHS: u32 = 17;
    pub const SOURCE_PATHS: u32 = 18;
    pub const MAPPINGS: u32 = 19;
    pub const DEBUG_ANNOTATION_STRING_VALUES: u32 = 29;
}
pub mod interned_string {
    pub const IID: u32 = 1;
    pub const STR: u32 = 2;
}
pub mod mapping {
    pub const IID: u32 = 1;
    pub const PATH_STRING_IDS: u32 = 7;
}
pub mod frame {
    pub const IID: u32 = 1;
    pub const FUNCTION_NAME_ID: u32 = 2;
    pub const MAPPING_ID: u32 = 3;
    pub const REL_PC: u32 = 4;
    pub const SOURCE_PATH_IID: u32 = 5;
    pub const LINE_NUMBER: u32 = 6;
    pub const CDP_TRACE_CURRENT_LINE: u32 = 1971;
    pub const CDP_TRACE_COLUMN: u32 = 1972;
}
pub mod callstack {
    pub const IID: u32 = 1;
    pub const FRAME_IDS: u32 = 2;
}
pub mod perf_sample {
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const CALLSTACK_IID: u32 = 4;
    pub const CPU_MODE: u32 = 5;
    pub const TIMEBASE_COUNT: u32 = 6;
}
pub mod streaming_profile_packet {
    pub const CALLSTACK_IID: u32 = 1;
    pub const TIMESTAMP_DELTA_US: u32 = 2;
}
pub mod event_category {
    pub const IID: u32 = 1;
    pub const NAME: u32 = 2;
}
pub mod event_name {
    pub const IID: u32 = 1;
    pub const NAME: u32 = 2;
}
pub mod debug_annotation_name {
    pub const IID: u32 = 1;
    pub const NAME: u32 = 2;
}
pub mod source_location {
    pub const IID: u32 = 1;
    pub const FILE_NAME: u32 = 2;
    pub const LINE_NUMBER: u32 = 4;
}
pub mod process_tree {
    pub const PROCESSES: u32 = 1;
    pub mod process {
        pub const PID: u32 = 1;
        pub const CMDLINE: u32 = 3;
    }
}
pub mod process_stats {
    pub const PROCESSES: u32 = 1;
    pub mod process {
        pub const PID: u32 = 1;
        pub const VM_RSS_KB: u32 = 3;
        pub const RSS_ANON_KB: u32 = 4;
        pub const VM_SWAP_KB: u32 = 7;
        pub const VM_HWM_KB: u32 = 9;
        pub const CHROME_PRIVATE_FOOTPRINT_KB: u32 = 13;
    }
}
pub mod memory_tracker_snapshot {
    pub const GLOBAL_DUMP_ID: u32 = 1;
    pub const LEVEL_OF_DETAIL: u32 = 2;
    pub const PROCESS_MEMORY_DUMPS: u32 = 3;
    pub mod process_snapshot {
        pub const PID: u32 = 1;
        pub const ALLOCATOR_DUMPS: u32 = 2;
        pub mod memory_node {
            pub const ID: u32 = 1;
            pub const ABSOLUTE_NAME: u32 = 2;
            pub const SIZE_BYTES: u32 = 4;
            pub const ENTRIES: u32 = 5;
            pub mod memory_node_entry {
                pub const NAME: u32 = 1;
                pub const UNITS: u32 = 2;
                pub const VALUE_UINT64: u32 = 3;
            }
        }
    }
}
pub mod smaps_packet {
    pub const PID: u32 = 1;
    pub const ENTRIES: u32 = 2;
}
pub mod smaps_entry {
    pub const PATH: u32 = 1;
    pub const SIZE_KB: u32 = 2;
    pub const PRIVATE_DIRTY_KB: u32 = 3;
    pub const SWAP_KB: u32 = 4;
    pub const FILE_NAME: u32 = 5;
    pub const START_ADDRESS: u32 = 6;
    pub const PROTECTION_FLAGS: u32 = 10;
    pub const PRIVATE_CLEAN_RESIDENT_KB: u32 = 11;
    pub const SHARED_DIRTY_RESIDENT_KB: u32 = 12;
    pub const SHARED_CLEAN_RESIDENT_KB: u32 = 13;
    pub const PROPORTIONAL_RESIDENT_KB: u32 = 15;
}
