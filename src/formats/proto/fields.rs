//! The field numbers of the messages that we write, as in `protocol/perfetto.proto`.

macro_rules! messages {
    ($($message:ident { $($field:ident = $number:literal),* })*) => {
        $(pub(super) mod $message {
            $(pub const $field: u32 = $number;)*
        })*
    };
}

messages! {
    trace { PACKET = 1 }
    packet {
        CLOCK_SNAPSHOT = 6, TIMESTAMP = 8, PROCESS_STATS = 9, SEQUENCE_ID = 10, TRACK_EVENT = 11,
        INTERNED_DATA = 12, SEQUENCE_FLAGS = 13, DEFAULTS = 59, TRACK_DESCRIPTOR = 60,
        PERF_SAMPLE = 66, SMAPS = 68, MEMORY_SNAPSHOT = 73
    }
    defaults { CLOCK_ID = 58 }
    clock_snapshot { CLOCKS = 1, PRIMARY_CLOCK = 2 }
    clock { ID = 1, TIMESTAMP = 2 }

    track { UUID = 1, NAME = 2, PROCESS = 3, THREAD = 4, PARENT_UUID = 5, COUNTER = 8 }
    process { PID = 1, NAME = 6 }
    thread { PID = 1, TID = 2, NAME = 5 }
    counter { CATEGORIES = 2 }

    track_event {
        CATEGORY_IIDS = 3, ANNOTATIONS = 4, LEGACY_EVENT = 6, TYPE = 9, NAME_IID = 10,
        TRACK_UUID = 11, NAME = 23, COUNTER_VALUE = 30, SOURCE_LOCATION_IID = 34,
        DOUBLE_COUNTER_VALUE = 44, FLOW_IDS = 47
    }
    legacy_event { PHASE = 2, ID = 6, BIND_TO_ENCLOSING = 12 }
    annotation {
        NAME_IID = 1, BOOL = 2, UINT = 3, INT = 4, DOUBLE = 5, STRING = 6, JSON = 9, NAME = 10
    }
    interned {
        CATEGORIES = 1, EVENT_NAMES = 2, ANNOTATION_NAMES = 3, SOURCE_LOCATIONS = 4,
        FUNCTION_NAMES = 5, FRAMES = 6, CALLSTACKS = 7, MAPPING_PATHS = 17, SOURCE_PATHS = 18,
        MAPPINGS = 19
    }
    interned_name { IID = 1, NAME = 2 }
    source_location { IID = 1, FILE = 2, LINE = 4 }

    perf_sample { PID = 2, TID = 3, CALLSTACK_IID = 4, CPU_MODE = 5, TIMEBASE_COUNT = 6 }
    callstack { IID = 1, FRAMES = 2 }
    frame { IID = 1, NAME_IID = 2, MAPPING_IID = 3, SOURCE_PATH_IID = 5, LINE = 6 }
    mapping { IID = 1, PATH_IIDS = 7 }

    process_stats { PROCESSES = 1 }
    process_stat {
        PID = 1, RSS_KB = 3, RSS_ANON_KB = 4, SWAP_KB = 7, HWM_KB = 9, PRIVATE_FOOTPRINT_KB = 13
    }
    memory_snapshot { ID = 1, LEVEL = 2, PROCESSES = 3 }
    process_snapshot { PID = 1, NODES = 2 }
    memory_node { ID = 1, NAME = 2, SIZE_BYTES = 4, ENTRIES = 5 }
    node_entry { NAME = 1, UNITS = 2, VALUE = 3 }
    smaps { PID = 1, ENTRIES = 2 }
    smaps_entry {
        PATH = 1, SIZE_KB = 2, PRIVATE_DIRTY_KB = 3, SWAP_KB = 4, FILE_NAME = 5, START = 6,
        PROTECTION = 10, PRIVATE_CLEAN_KB = 11, SHARED_DIRTY_KB = 12, SHARED_CLEAN_KB = 13,
        PROPORTIONAL_KB = 15
    }

    descriptor { CATEGORIES = 1 }
    category { NAME = 1, DESCRIPTION = 2, TAGS = 3 }
}
