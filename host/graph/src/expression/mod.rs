//! CEL expressions.

mod functions;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr};
use cel::context::VariableResolver;
use host_core::text;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::functions::{Language, ORDERED, language};
pub(crate) use self::values::to_cel;

// Each is far above any real expression, and low enough that the library cannot overflow the stack.
const LONGEST: usize = 4000;
const DEEPEST_BRACKETS: u16 = 20;
const DEEPEST_TREE: usize = 64;

const TYPE_NAMES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Expression(Arc<Compiled>);

struct Compiled {
    text: String,
    tree: IdedExpr,
    reads: BTreeSet<String>,
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("an expression may take {LONGEST} bytes; split it between fields"));
        }
        let language = language()?;
        let mut tree = language
            .env
            .parser()
            .max_recursion_depth(DEEPEST_BRACKETS)
            .parse(&text)
            .map_err(|errors| {
                let why = errors.errors.first().map_or("", |error| &error.msg);
                if why.contains("Recursion limit") {
                    return format!("an expression may nest {DEEPEST_BRACKETS} brackets or operators; split it between fields");
                }
                format!("`{}` is not CEL: {}", text::clip(text.trim(), 80), text::clip(why, 120))
            })?;
        let mut survey = Survey { language, depth: 0, bound: Vec::new(), reads: BTreeSet::new() };
        survey.visit(&mut tree)?;
        Ok(Self(Arc::new(Compiled { text, tree, reads: survey.reads })))
    }
}

impl Expression {
    /// One that only reads a field.
    pub(crate) fn field(name: &str) -> Self {
        let tree = IdedExpr { id: 0, expr: Expr::Ident(name.to_owned()) };
        Self(Arc::new(Compiled { text: name.to_owned(), tree, reads: [name.to_owned()].into() }))
    }

    pub(crate) fn text(&self) -> &str {
        self.0.text.trim()
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = &str> {
        self.0.reads.iter().map(String::as_str)
    }

    pub(crate) fn evaluate(&self, fields: &dyn VariableResolver) -> Result<Value, String> {
        let mut context = language()?.root.new_inner_scope();
        context.set_variable_resolver(fields);
        let value = context
            .resolve(&self.0.tree)
            .map_err(|error| match error {
                cel::ExecutionError::UnsupportedBinaryOperator(..) => {
                    format!("{error}; CEL mixes no types, so use double(), int() or string()")
                }
                error => error.to_string(),
            })
            .and_then(|value| values::to_json(&value));
        value.map_err(|why| format!("`{}`: {}", text::clip(self.text(), 80), text::clip(&why, 300)))
    }
}

pub(crate) fn is_field_name(name: &str) -> bool {
    Expression::try_from(name.to_owned()).is_ok_and(|expression| expression.reads().eq([name]))
}

/// Finds the fields that an expression reads, and makes it go through any map in the order of its keys.
struct Survey {
    language: &'static Language,
    depth: usize,
    bound: Vec<String>,
    reads: BTreeSet<String>,
}

impl Survey {
    fn visit(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        self.depth += 1;
        if self.depth > DEEPEST_TREE {
            return Err(format!(
                "an expression may chain {DEEPEST_TREE} operations; split it between fields"
            ));
        }
        match &mut node.expr {
            Expr::Ident(name)
                if self.bound.contains(name) || TYPE_NAMES.contains(&name.as_str()) => {}
            Expr::Ident(name) => drop(self.reads.insert(name.clone())),
            Expr::Select(select) => self.visit(&mut select.operand)?,
            Expr::Call(call) => self.visit_call(call)?,
            Expr::List(list) => {
                list.elements.iter_mut().try_for_each(|element| self.visit(element))?
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit(&mut entry.key).and_then(|()| self.visit(&mut entry.value))?;
                    }
                }
            }
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range).and_then(|()| self.visit(&mut each.accu_init))?;
                let outer = self.bound.len();
                self.bound.extend([each.iter_var.clone(), each.accu_var.clone()]);
                [&mut each.loop_cond, &mut each.loop_step, &mut each.result]
                    .into_iter()
                    .try_for_each(|part| self.visit(part))?;
                self.bound.truncate(outer);
                let args = vec![std::mem::take(&mut each.iter_range)];
                each.iter_range.expr =
                    Expr::Call(CallExpr { func_name: ORDERED.to_owned(), target: None, args });
            }
            Expr::Struct(value) => return Err(format!("there is no type `{}`", value.type_name)),
            Expr::Literal(_) | Expr::Unspecified => {}
        }
        self.depth -= 1;
        Ok(())
    }

    fn visit_call(&mut self, call: &mut CallExpr) -> Result<(), String> {
        let name = &call.func_name;
        let is_in_namespace = call.target.as_ref().is_some_and(|target| {
            matches!(&target.expr, Expr::Ident(namespace) if self.language.has(&format!("{namespace}.{name}")))
        });
        if !is_in_namespace && name.starts_with(char::is_alphabetic) && !self.language.has(name) {
            return Err(format!("there is no function `{name}`"));
        }
        let target = call.target.as_deref_mut().filter(|_| !is_in_namespace);
        target.into_iter().chain(&mut call.args).try_for_each(|operand| self.visit(operand))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::state::State;

    fn evaluate(text: &str) -> Result<Value, String> {
        let fields = json!({"n": 3, "m": {"b": 1, "c": 2, "a": 3}, "words": ["b", "a", "b"]});
        let state = State::from_iter(fields.as_object().unwrap().clone());
        Expression::try_from(text.to_owned())?.evaluate(&state)
    }

    #[test]
    fn expressions_mean_what_they_say() {
        let cases = [
            ("n + 1", json!(4)),
            ("m.map(key, key)", json!(["a", "b", "c"])),
            ("json(m)", json!(r#"{"a":3,"b":1,"c":2}"#)),
            ("parseJson('[1.5]')[0]", json!(1.5)),
            ("m.?z.orValue(math.greatest(n, 7))", json!(7)),
            ("cel.bind(twice, n * 2, twice + sum([1, 2]))", json!(9)),
            ("tally({'a': 1}, words)", json!({"a": 2, "b": 2})),
            (r"'id 12, 345'.replaceAll(r'\d+', '#')", json!("id #, #")),
            ("words.sortBy(word, word).distinct().join('')", json!("ab")),
            ("type(n) == int && has(m.a) && size(sha256('')) == 64", json!(true)),
        ];
        for (text, expected) in cases {
            assert_eq!(evaluate(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn only_free_names_are_reads() {
        let expression =
            Expression::try_from("rows.map(row, row.n + math.abs(base))".to_owned()).unwrap();
        assert_eq!(expression.reads().collect::<Vec<_>>(), ["base", "rows"]);
    }

    #[test]
    fn what_would_never_end_or_never_work_is_refused() {
        let nested = format!("{}1{}", "(".repeat(1000), ")".repeat(1000));
        let endless = "cel.bind(l, lists.range(5000), l.all(a, l.all(b, true)))";
        for text in
            ["n +", "nope(1)", "1.0 / 0.0", endless, &nested, &format!("1{}", "+1".repeat(1999))]
        {
            assert!(evaluate(text).is_err(), "{text}");
        }
    }
}
