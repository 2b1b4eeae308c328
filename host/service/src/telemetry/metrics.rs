use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, Result,
    TextEncoder, exponential_buckets,
};

use super::{Kind, Operation};

pub(super) struct Metrics {
    registry: Registry,
    /// By [`Kind`].
    operations: [(IntCounterVec, HistogramVec); 3],
    tokens: IntCounterVec,
    incidents: IntCounterVec,
    breakers: IntGaugeVec,
    /// Queued sessions, running sessions and brakes.
    levels: [IntGauge; 3],
}

fn add<Metric: Collector + Clone + 'static>(registry: &Registry, metric: Metric) -> Result<Metric> {
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

impl Metrics {
    pub(super) fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some("host".to_owned()), None)?;
        let counter = |name: &str, help: &str, labels: &[&str]| {
            add(&registry, IntCounterVec::new(Opts::new(format!("{name}_total"), help), labels)?)
        };
        let operation = |name: &str, help: &str, label: &str| -> Result<_> {
            let seconds = HistogramOpts::new(format!("{name}_seconds"), help)
                .buckets(exponential_buckets(0.005, 2.5, 14)?);
            Ok((
                counter(&format!("{name}s"), help, &[label, "outcome"])?,
                add(&registry, HistogramVec::new(seconds, &[label])?)?,
            ))
        };
        let level = |name: &str, help: &str| add(&registry, IntGauge::new(name, help)?);
        let breakers = Opts::new("breaker_open", "1 for a tool or a model whose breaker is open.");
        Ok(Self {
            operations: [
                operation("run", "Runs of agents and graphs.", "agent")?,
                operation("model_request", "Replies of models.", "model")?,
                operation("tool_call", "Calls to tools.", "tool")?,
            ],
            tokens: counter(
                "tokens",
                "Tokens in, out, and of those in, cached.",
                &["model", "kind"],
            )?,
            incidents: counter(
                "incidents",
                "Retries, fallbacks, opened breakers, approvals and denials.",
                &["kind"],
            )?,
            breakers: add(&registry, IntGaugeVec::new(breakers, &["of"])?)?,
            levels: [
                level("queued_sessions", "Sessions that wait for a worker.")?,
                level("running_sessions", "Workers in use.")?,
                level("brakes", "Brakes that are on.")?,
            ],
            registry,
        })
    }

    pub(super) fn count(&self, operation: &Operation) {
        let Operation { kind, name, began, ended, outcome, usage, .. } = operation;
        let (count, seconds) = &self.operations[*kind as usize];
        count.with_label_values(&[name, &outcome.replace(' ', "_")]).inc();
        seconds.with_label_values(&[name]).observe(ended.duration_since(*began).as_secs_f64());
        if *kind == Kind::Model {
            for (kind, tokens) in [
                ("input", usage.input_tokens),
                ("output", usage.output_tokens),
                ("cached", usage.cached_tokens),
            ] {
                self.tokens.with_label_values(&[name, kind]).inc_by(tokens);
            }
        }
    }

    pub(super) fn count_incident(&self, kind: &str) {
        self.incidents.with_label_values(&[kind]).inc();
    }

    pub(super) fn render(
        &self,
        queued: usize,
        running: usize,
        breakers: &[(String, bool)],
        brakes: usize,
    ) -> Result<String> {
        for (level, value) in self.levels.iter().zip([queued, running, brakes]) {
            level.set(value.try_into().unwrap_or(i64::MAX));
        }
        for (name, is_open) in breakers {
            self.breakers.with_label_values(&[name]).set((*is_open).into());
        }
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
