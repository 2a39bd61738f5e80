//! Puts figures that are counted elsewhere into Prometheus's form.

use prometheus::TextEncoder;
use prometheus::proto::{
    self, Bucket, Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType,
};
use tidings_core::flow::{BOUNDS_MS, Histogram};

#[derive(Default)]
pub struct Page(Vec<MetricFamily>);

pub enum Value<'a> {
    Counter(f64),
    Gauge(f64),
    /// With its sum in seconds.
    Histogram(&'a Histogram, f64),
}

pub type Labels<'a> = Vec<(&'static str, &'a str)>;

impl Page {
    /// A metric with no series is left out.
    pub fn add<'a>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'a>, Value<'a>)>,
    ) {
        let mut family = MetricFamily::default();
        family.set_name(format!("tidings_{name}"));
        family.set_help(help.to_owned());
        for (labels, value) in series {
            let mut metric = Metric::from_label(labels.into_iter().map(label).collect());
            family.set_field_type(value.write_to(&mut metric));
            family.mut_metric().push(metric);
        }
        if !family.get_metric().is_empty() {
            self.0.push(family);
        }
    }

    pub fn add_one(&mut self, name: &str, help: &str, value: Value) {
        self.add(name, help, [(Labels::new(), value)]);
    }

    pub fn text(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.0)
    }
}

impl Value<'_> {
    fn write_to(self, metric: &mut Metric) -> MetricType {
        match self {
            Self::Counter(value) => {
                let mut counter = Counter::default();
                counter.set_value(value);
                metric.set_counter(counter);
                MetricType::COUNTER
            }
            Self::Gauge(value) => {
                let mut gauge = Gauge::default();
                gauge.set_value(value);
                metric.set_gauge(gauge);
                MetricType::GAUGE
            }
            Self::Histogram(counts, sum) => {
                let mut histogram = proto::Histogram::default();
                histogram.set_bucket(buckets(counts));
                histogram.set_sample_count(counts.count() as u64);
                histogram.set_sample_sum(sum);
                metric.set_histogram(histogram);
                MetricType::HISTOGRAM
            }
        }
    }
}

pub fn seconds(millis: i64) -> f64 {
    millis as f64 / 1_000.0
}

fn buckets(histogram: &Histogram) -> Vec<Bucket> {
    let mut so_far = 0;
    let buckets = BOUNDS_MS.into_iter().zip(histogram.buckets).map(|(bound, count)| {
        so_far += count;
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(seconds(bound));
        bucket.set_cumulative_count(so_far as u64);
        bucket
    });
    buckets.collect()
}

fn label((name, value): (&str, &str)) -> LabelPair {
    let mut label = LabelPair::default();
    label.set_name(name.to_owned());
    label.set_value(value.to_owned());
    label
}
