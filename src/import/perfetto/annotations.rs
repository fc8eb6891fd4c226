//! A track event's debug annotations, which are its arguments.

use std::borrow::Cow;

use serde_json::Value as Tree;

use super::{interned::Interned, text};
use crate::{
    import::{
        Rejection,
        json::{Json, add_field},
    },
    model::{Fields, Value},
    schema::{
        json,
        perfetto::{
            DebugAnnotation,
            debug_annotation::{NestedValue, nested_value::NestedType},
        },
    },
};

pub(super) fn add(
    annotation: &DebugAnnotation,
    interned: &Interned,
    fields: &mut Fields,
) -> Result<(), Rejection> {
    let key = key(annotation, interned)?;
    match *annotation {
        DebugAnnotation { bool_value: Some(flag), .. } => fields.push(&key, Value::Bool(flag)),
        DebugAnnotation { uint_value: Some(number), .. } => {
            fields.push(&key, Value::Unsigned(number))
        }
        DebugAnnotation { int_value: Some(number), .. } => fields.push(&key, Value::Signed(number)),
        DebugAnnotation { double_value: Some(number), .. } => {
            fields.push(&key, Value::Float(number))
        }
        DebugAnnotation { string_value: Some(ref bytes), .. } => {
            fields.push(&key, Value::Str(&text(bytes)))
        }
        DebugAnnotation { legacy_json_value: Some(ref bytes), .. } => {
            match Json::repaired(&text(bytes)) {
                Some(repaired) => add_field(&key, Json(&repaired), fields),
                None => fields.push(&key, Value::Str(&text(bytes))),
            }
        }
        _ => {
            let mut written = Vec::new();
            json::tree(&mut written, &tree(annotation, interned)?);
            add_field(&key, Json(&text(&written)), fields);
        }
    }
    Ok(())
}

fn key<'a>(
    annotation: &'a DebugAnnotation,
    interned: &'a Interned,
) -> Result<Cow<'a, str>, Rejection> {
    match annotation.name_iid {
        Some(iid) => Ok(Cow::from(&**interned.annotation_names.get(iid)?)),
        None => Ok(text(annotation.name())),
    }
}

/// The decoder has limited how deep annotations nest.
fn tree(annotation: &DebugAnnotation, interned: &Interned) -> Result<Tree, Rejection> {
    Ok(match *annotation {
        DebugAnnotation { bool_value: Some(flag), .. } => flag.into(),
        DebugAnnotation { uint_value: Some(number), .. } => number.into(),
        DebugAnnotation { int_value: Some(number), .. } => number.into(),
        DebugAnnotation { double_value: Some(number), .. } => number.into(),
        DebugAnnotation { string_value: Some(ref bytes), .. } => text(bytes).into(),
        DebugAnnotation { string_value_iid: Some(iid), .. } => {
            (**interned.annotation_values.get(iid)?).into()
        }
        DebugAnnotation { pointer_value: Some(address @ 1..), .. } => {
            format!("{address:#x}").into()
        }
        DebugAnnotation { nested_value: Some(ref nested), .. } => nested_tree(nested),
        DebugAnnotation { legacy_json_value: Some(ref bytes), .. } => {
            json::parse(&text(bytes)).unwrap_or_else(|_| text(bytes).into())
        }
        DebugAnnotation { ref dict_entries, .. } if !dict_entries.is_empty() => {
            let member = |entry| Ok((key(entry, interned)?.into_owned(), tree(entry, interned)?));
            Tree::Object(dict_entries.iter().map(member).collect::<Result<_, Rejection>>()?)
        }
        DebugAnnotation { ref array_values, .. } if !array_values.is_empty() => {
            array_values.iter().map(|element| tree(element, interned)).collect::<Result<_, _>>()?
        }
        _ => Tree::Null,
    })
}

fn nested_tree(nested: &NestedValue) -> Tree {
    match (nested.nested_type(), nested) {
        (NestedType::Dict, _) => {
            let keys = nested.dict_keys.iter().map(|key| text(key));
            keys.zip(nested.dict_values.iter().map(nested_tree)).collect()
        }
        (NestedType::Array, _) => nested.array_values.iter().map(nested_tree).collect(),
        (_, &NestedValue { int_value: Some(number), .. }) => number.into(),
        (_, &NestedValue { double_value: Some(number), .. }) => number.into(),
        (_, &NestedValue { bool_value: Some(flag), .. }) => flag.into(),
        (_, NestedValue { string_value: Some(bytes), .. }) => text(bytes).into(),
        _ => Tree::Null,
    }
}
