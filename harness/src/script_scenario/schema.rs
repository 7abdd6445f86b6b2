//! The schema of scenario files, with the keys of a script's.

use serde_json::{Value, json};

use super::keys::{Script, ScriptEntry};
use crate::scenario;

/// The JSON Schema of scenario files, from which editors complete and check keys.
pub fn schema() -> String {
    let mut generator = scenario::schema_generator();
    let (script, entry) =
        (generator.subschema_for::<Script>(), generator.subschema_for::<ScriptEntry>());
    let mut schema = scenario::schema(generator);

    // A file has `[script]` and its entries, or else a model and those of a model.
    let required = schema.as_object_mut().and_then(|root| root.shift_remove("required"));
    let own_entry = schema["properties"]["sequence"]["items"].take();
    let sequence = |items: Value| json!({"items": items});
    schema["properties"]["script"] = json!(script);
    schema["properties"]["sequence"]["items"] = json!({"anyOf": [own_entry, entry]});
    schema["oneOf"] = json!([
        {"required": required, "properties": {"sequence": sequence(own_entry), "script": false}},
        {
            "required": ["script"],
            "properties": {"sequence": sequence(json!(entry))},
            "propertyNames": {"enum": scenario::SCRIPT_TOP_LEVEL}
        }
    ]);
    format!("{schema:#}\n")
}
