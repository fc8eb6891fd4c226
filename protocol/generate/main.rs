//! Derives `src/schema/perfetto/` from `protocol/perfetto.proto`. The output is committed, so that
//! users of the library need not build a protobuf compiler.

use std::{error::Error, fmt::Write, fs};

use heck::{ToShoutySnakeCase, ToSnakeCase};
use prost_build::{Config, Module};
use prost_types::{DescriptorProto, FileDescriptorProto, field_descriptor_proto::Type};

const HEADER: &str = "// Generated from protocol/perfetto.proto by protocol/generate/run.\n\n";

/// Most packets lack these, and would pay for their size each time that one is moved.
const BOXED_FIELDS: [&str; 15] = [
    ".perfetto.protos.TracePacket.interned_data",
    ".perfetto.protos.TracePacket.track_descriptor",
    ".perfetto.protos.TracePacket.process_descriptor",
    ".perfetto.protos.TracePacket.thread_descriptor",
    ".perfetto.protos.TracePacket.memory_tracker_snapshot",
    ".perfetto.protos.TracePacket.clock_snapshot",
    ".perfetto.protos.TracePacket.process_stats",
    ".perfetto.protos.TracePacket.trace_stats",
    ".perfetto.protos.TracePacket.streaming_profile_packet",
    ".perfetto.protos.TracePacket.trace_packet_defaults",
    ".perfetto.protos.TracePacket.perf_sample",
    ".perfetto.protos.TracePacket.smaps_packet",
    ".perfetto.protos.TracePacket.cdp_trace_wait",
    ".perfetto.protos.TrackEvent.legacy_event",
    ".perfetto.protos.DebugAnnotation.nested_value",
];

/// A trace is read a packet at a time, and the other two are only written.
const NEVER_DECODED: [&str; 3] = ["Trace", "TrackEventDescriptor", "TrackEventCategory"];

fn main() -> Result<(), Box<dyn Error>> {
    let mut schema = protox::compile(["perfetto.proto"], ["protocol"])?.file.remove(0);
    schema.source_code_info = None;

    let mut field_numbers = String::from(HEADER);
    for message in &schema.message_type {
        write_field_numbers(message, &mut field_numbers)?;
    }
    fs::write("src/schema/perfetto/fields.rs", field_numbers)?;
    fs::write("src/schema/perfetto/messages.rs", HEADER.to_owned() + &structs(schema)?)?;
    Ok(())
}

/// The writer builds no structs, so it needs the fields' numbers.
fn write_field_numbers(message: &DescriptorProto, out: &mut String) -> std::fmt::Result {
    writeln!(out, "pub mod {} {{", message.name().to_snake_case())?;
    for field in &message.field {
        let name = field.name().to_shouty_snake_case();
        writeln!(out, "pub const {name}: u32 = {};", field.number())?;
    }
    for nested in &message.nested_type {
        write_field_numbers(nested, out)?;
    }
    writeln!(out, "}}")
}

fn structs(mut schema: FileDescriptorProto) -> Result<String, Box<dyn Error>> {
    schema.message_type.retain(|message| !NEVER_DECODED.contains(&message.name()));
    for message in &mut schema.message_type {
        if !message.name().ends_with("Config") {
            keep_text_as_bytes(message);
        }
    }
    let mut config = Config::new();
    for field in BOXED_FIELDS {
        config.boxed(field);
    }
    let module = Module::from_protobuf_package_name(schema.package());
    Ok(config.generate(vec![(module, schema)])?.into_values().collect())
}

/// prost refuses a whole packet for one string that is not UTF-8, and C++ programs write those.
fn keep_text_as_bytes(message: &mut DescriptorProto) {
    for field in &mut message.field {
        if field.r#type() == Type::String {
            field.set_type(Type::Bytes);
        }
    }
    for nested in &mut message.nested_type {
        keep_text_as_bytes(nested);
    }
}
