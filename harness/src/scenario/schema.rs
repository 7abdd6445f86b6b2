//! The keys of `format`, for editors.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use super::format::Scenario;

pub fn generator() -> SchemaGenerator {
    SchemaSettings::draft07().into_generator()
}

/// The JSON Schema of a scenario with a `[model]`, and the definitions that `generator` has already.
pub fn schema(generator: SchemaGenerator) -> Value {
    let mut schema = generator.into_root_schema_for::<Scenario>().to_value();
    let named = schema["definitions"].clone();
    for definition in schema["definitions"].as_object_mut().into_iter().flat_map(Map::values_mut) {
        close_variants(definition, &named);
    }
    schema
}

/// Where a table has shared keys and then those of its `do` or `type`, gives each variant the whole
/// list. Draft 7, which editors read, can refuse unknown keys in no other way.
fn close_variants(definition: &mut Value, named: &Value) -> Option<()> {
    let definition =
        definition.as_object_mut().filter(|definition| definition.contains_key("oneOf"))?;
    let shared = definition.shift_remove("properties")?;
    definition.shift_remove("additionalProperties");
    for variant in definition["oneOf"].as_array_mut()? {
        let referred =
            variant["allOf"][0]["$ref"].as_str().and_then(|path| path.rsplit('/').next());
        let own = referred.map_or(&Value::Null, |name| &named[name]);
        let keys =
            [own["properties"].as_object(), shared.as_object()].into_iter().flatten().flatten();
        for (key, described) in keys.filter(|(_, described)| !described.is_boolean()) {
            variant["properties"][key] = described.clone();
        }
        variant["additionalProperties"] = false.into();
    }
    Some(())
}
