//! CEL with its usual extensions, and the few functions that workflows need beside those.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::types::DYN_TYPE;
use cel::common::value::{CowVal, Val};
use cel::extractors::This;
use cel::{
    Context, DeclarationError, Env, ExecutionError, ResolveResult, RuntimeOptions, Value,
    extensions,
};
use host_core::Digest;
use regex::Regex;

use super::values::{to_cel, to_json};

/// Gives a map's keys in order, and anything else as it is. No expression can name it.
pub(super) const ORDERED: &str = "@ordered";

const OWN: [&str; 6] = ["json", "parseJson", "replaceAll", "sha256", "sum", "tally"];

/// In one evaluation, of all its comprehensions together.
const MOST_ITERATIONS: u64 = 1_000_000;

pub(super) struct Language {
    pub(super) env: Arc<Env>,
    pub(super) root: Context<'static, 'static>,
}

impl Language {
    pub(super) fn has(&self, function: &str) -> bool {
        OWN.contains(&function) || self.env.function(function).is_some()
    }
}

pub(super) fn language() -> Result<&'static Language, String> {
    static LANGUAGE: LazyLock<Result<Language, DeclarationError>> = LazyLock::new(build);
    LANGUAGE.as_ref().map_err(ToString::to_string)
}

fn build() -> Result<Language, DeclarationError> {
    let mut env = Env::stdlib().with_optional_support(true);
    for extension in [
        extensions::bindings,
        extensions::lists,
        extensions::math,
        extensions::sets,
        extensions::strings,
    ] {
        env.add_extension(extension)?;
    }
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    env.add_overload(ORDERED, ORDERED, vec![DYN_TYPE], ordered)?;
    let env = Arc::new(env);
    let mut root = Context::with_env(Arc::clone(&env));
    root.add_function("json", json)?;
    root.add_function("parseJson", parse_json)?;
    root.add_function("replaceAll", replace_all)?;
    root.add_function("sha256", |text: Arc<String>| Digest::of(&*text).to_string())?;
    root.add_function("sum", sum)?;
    root.add_function("tally", tally)?;
    Ok(Language { env, root })
}

fn ordered<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let range = arguments.pop().ok_or_else(ExecutionError::missing_argument_or_target)?;
    if range.get_type().name() != "map" {
        return Ok(range);
    }
    let Value::Map(map) = Value::try_from(range.as_ref())? else { return Ok(range) };
    let mut keys: Vec<_> = map.map.keys().collect();
    keys.sort();
    let keys: Box<dyn Val> =
        Value::List(Arc::new(keys.into_iter().map(Value::from).collect())).try_into()?;
    Ok(CowVal::Owned(keys))
}

fn json(value: Value) -> ResolveResult {
    to_json(&value)
        .map(|json| json.to_string().into())
        .map_err(|why| ExecutionError::function_error("json", why))
}

fn parse_json(text: Arc<String>) -> ResolveResult {
    serde_json::from_str(&text)
        .map(|json| to_cel(&json))
        .map_err(|why| ExecutionError::function_error("parseJson", why))
}

fn replace_all(
    This(text): This<Arc<String>>,
    pattern: Arc<String>,
    with: Arc<String>,
) -> ResolveResult {
    const MOST_KEPT: usize = 32;
    thread_local!(static COMPILED: RefCell<HashMap<Arc<String>, Regex>> = RefCell::default());

    COMPILED.with_borrow_mut(|compiled| {
        if !compiled.contains_key(&pattern) {
            let regex = Regex::new(&pattern)
                .map_err(|why| ExecutionError::function_error("replaceAll", why))?;
            if compiled.len() == MOST_KEPT {
                compiled.clear();
            }
            compiled.insert(Arc::clone(&pattern), regex);
        }
        Ok(compiled[&pattern].replace_all(&text, with.as_str()).into_owned().into())
    })
}

fn sum(numbers: Arc<Vec<Value>>) -> ResolveResult {
    numbers.iter().try_fold(Value::Int(0), |total, number| match (total, number) {
        (Value::Int(total), Value::Float(number)) => Ok((total as f64 + number).into()),
        (Value::Float(total), Value::Int(number)) => Ok((total + *number as f64).into()),
        (total, number) => total + number.clone(),
    })
}

/// `counts`, with one more for each of `keys`.
fn tally(counts: Value, keys: Arc<Vec<Value>>) -> ResolveResult {
    let Value::Map(mut counts) = counts else {
        return Err(ExecutionError::function_error("tally", "it takes a map and a list"));
    };
    for key in keys.iter().cloned() {
        let key = key.try_into().map_err(ExecutionError::unsupported_key_type)?;
        let count = Arc::make_mut(&mut counts.map).entry(key).or_insert(Value::Int(0));
        *count = (count.clone() + Value::Int(1))?;
    }
    Ok(Value::Map(counts))
}
