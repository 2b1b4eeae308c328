//! Tools as a model is told of them: slim, in a fixed order, and only by name where there are many.

use std::sync::Arc;

use host_core::{Offer, ToolName, ToolSpec, text};
use serde_json::Value;

/// Past this many bytes of descriptions and schemas, only names are sent.
const MOST_BYTES: usize = 16_000;

pub struct Shelf {
    offers: Vec<Offer>,
    bytes: usize,
}

impl Shelf {
    pub fn new(specs: &[Arc<ToolSpec>]) -> Self {
        let offers: Vec<_> = specs.iter().map(|spec| slim(spec)).collect();
        Self { bytes: offers.iter().map(Offer::size).sum(), offers }
    }

    /// `room` is the bytes that a whole request may take, where that is known.
    pub fn is_deferred(&self, room: Option<usize>) -> bool {
        const WORTH_DEFERRING: usize = 2000;

        self.bytes > room.map_or(MOST_BYTES, |room| (room / 2).clamp(WORTH_DEFERRING, MOST_BYTES))
    }

    pub fn all(&self) -> &[Offer] {
        &self.offers
    }

    pub fn find(&self, name: &ToolName) -> Option<&Offer> {
        self.offers.iter().find(|offer| offer.name == name.as_str())
    }

    pub fn names(&self) -> String {
        text::list(self.offers.iter().map(|offer| &offer.name))
    }
}

/// The host checks arguments against the whole schema, so the model needs only what tells it something.
pub fn slim(spec: &ToolSpec) -> Offer {
    let mut schema = spec.input_schema.value().clone();
    strip(&mut schema);
    Offer {
        name: spec.name.to_string(),
        description: spec.description.clone(),
        parameters: schema.into(),
    }
}

fn strip(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return schema.as_array_mut().into_iter().flatten().for_each(strip);
    };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "$comment" | "title" => false,
        "additionalProperties" => *value != false,
        "default" => !value.is_null(),
        "required" => value.as_array().is_none_or(|names| !names.is_empty()),
        "format" => !["int", "uint", "float", "double"]
            .iter()
            .any(|number| value.as_str().is_some_and(|format| format.starts_with(number))),
        _ => true,
    });
    for (keyword, value) in keywords {
        match keyword.as_str() {
            "properties" | "$defs" | "definitions" => {
                value.as_object_mut().into_iter().flat_map(|all| all.values_mut()).for_each(strip)
            }
            "items" | "prefixItems" | "additionalProperties" | "anyOf" | "oneOf" | "allOf" => {
                strip(value)
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_property_named_like_a_keyword_stays() {
        let title =
            json!({"title": "Title", "type": "string", "format": "date", "enum": [{"title": 1}]});
        let mut schema = json!({"$schema": "x", "title": "T", "additionalProperties": false, "properties": {"title": title}});
        strip(&mut schema);
        assert_eq!(
            schema,
            json!({"properties": {"title": {"type": "string", "format": "date", "enum": [{"title": 1}]}}})
        );
    }
}
