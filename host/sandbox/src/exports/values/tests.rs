use host_core::{Json, Schema};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{collection, num, option, sample};

use super::*;

fn names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("name-n{index}")).collect()
}

fn shapes() -> impl Strategy<Value = Shape> {
    use Integer::*;
    let leaf = prop_oneof![
        3 => sample::select(vec![U8, U16, U32, U64, S8, S16, S32, S64]).prop_map(Shape::Integer),
        3 => sample::select(vec![Shape::Bool, Shape::Float32, Shape::Float64, Shape::Char, Shape::String, Shape::Bytes]),
        1 => (1..4usize).prop_map(|count| Shape::Enum(names(count))),
        1 => (1..4usize).prop_map(|count| Shape::Flags(names(count))),
    ];
    leaf.prop_recursive(4, 24, 3, |inner| {
        let boxed = || inner.clone().prop_map(Box::new);
        prop_oneof![
            boxed().prop_map(Shape::List),
            boxed().prop_map(Shape::Option),
            boxed().prop_map(|shape| Shape::Option(Shape::Option(shape).into())),
            collection::vec(inner.clone(), 1..3).prop_map(Shape::Tuple),
            collection::vec(inner.clone(), 1..3)
                .prop_map(|fields| Shape::Record(names(3).into_iter().zip(fields).collect())),
            collection::vec(option::of(inner.clone()), 1..3)
                .prop_map(|cases| Shape::Variant(names(3).into_iter().zip(cases).collect())),
            (option::of(boxed()), option::of(boxed()))
                .prop_map(|(ok, error)| Shape::Result { ok, error }),
        ]
    })
}

fn payloads(shape: Option<&Shape>) -> BoxedStrategy<Option<Box<Val>>> {
    match shape {
        Some(shape) => values(shape).prop_map(|value| Some(value.into())).boxed(),
        None => Just(None).boxed(),
    }
}

fn values(shape: &Shape) -> BoxedStrategy<Val> {
    match shape {
        Shape::Bool => any::<bool>().prop_map(Val::Bool).boxed(),
        Shape::Integer(Integer::U8) => any::<u8>().prop_map(Val::U8).boxed(),
        Shape::Integer(Integer::U16) => any::<u16>().prop_map(Val::U16).boxed(),
        Shape::Integer(Integer::U32) => any::<u32>().prop_map(Val::U32).boxed(),
        Shape::Integer(Integer::U64) => {
            (any::<u64>(), 0..20).prop_map(|(n, shift)| Val::U64(n >> shift)).boxed()
        }
        Shape::Integer(Integer::S8) => any::<i8>().prop_map(Val::S8).boxed(),
        Shape::Integer(Integer::S16) => any::<i16>().prop_map(Val::S16).boxed(),
        Shape::Integer(Integer::S32) => any::<i32>().prop_map(Val::S32).boxed(),
        Shape::Integer(Integer::S64) => {
            (any::<i64>(), 0..20).prop_map(|(n, shift)| Val::S64(n >> shift)).boxed()
        }
        Shape::Float32 => num::f32::ANY.prop_map(Val::Float32).boxed(),
        Shape::Float64 => num::f64::ANY.prop_map(Val::Float64).boxed(),
        Shape::Char => any::<char>().prop_map(Val::Char).boxed(),
        Shape::String => any::<String>().prop_map(Val::String).boxed(),
        Shape::Bytes => {
            collection::vec(any::<u8>().prop_map(Val::U8), 0..9).prop_map(Val::List).boxed()
        }
        Shape::List(item) => collection::vec(values(item), 0..3).prop_map(Val::List).boxed(),
        Shape::Tuple(items) => {
            items.iter().map(values).collect::<Vec<_>>().prop_map(Val::Tuple).boxed()
        }
        Shape::Record(fields) => {
            let fields = fields.iter().map(|(name, shape)| (Just(name.clone()), values(shape)));
            fields.collect::<Vec<_>>().prop_map(Val::Record).boxed()
        }
        Shape::Variant(cases) => sample::select(cases.clone())
            .prop_flat_map(|(name, shape)| (Just(name), payloads(shape.as_ref())))
            .prop_map(|(name, payload)| Val::Variant(name, payload))
            .boxed(),
        Shape::Enum(names) => sample::select(names.clone()).prop_map(Val::Enum).boxed(),
        Shape::Flags(names) => {
            sample::subsequence(names.clone(), 0..=names.len()).prop_map(Val::Flags).boxed()
        }
        Shape::Option(inner) => {
            prop_oneof![payloads(None), payloads(Some(inner))].prop_map(Val::Option).boxed()
        }
        Shape::Result { ok, error } => {
            let sides = prop_oneof![
                payloads(ok.as_deref()).prop_map(Ok),
                payloads(error.as_deref()).prop_map(Err)
            ];
            sides.prop_map(Val::Result).boxed()
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_value_fits_its_schema_and_comes_back_unchanged(
        (shape, value) in shapes().prop_flat_map(|shape| (Just(shape.clone()), values(&shape)))
    ) {
        let text = Json::from(to_json(&shape, value.clone()));
        prop_assert_eq!(Schema::new(shape.schema()).unwrap().check_json(&text), Ok(()));
        prop_assert_eq!(from_json(&shape, text.parse().unwrap()), Ok(value));
    }
}

#[test]
fn a_number_out_of_range_is_refused_and_never_wrapped() {
    assert!(from_json(&Shape::Integer(Integer::U64), json!("18446744073709551616")).is_err());
    assert!(from_json(&Shape::Integer(Integer::U64), json!(1e19)).is_err());
    assert!(from_json(&Shape::Integer(Integer::U8), json!(256)).is_err());
    assert!(from_json(&Shape::Float32, json!(1e300)).is_err());
    assert_eq!(from_json(&Shape::Integer(Integer::U8), json!(3.0)), Ok(Val::U8(3)));
}
