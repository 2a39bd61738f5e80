//! The overview's charts. Coordinates are percentages, so that they fit any width.

use std::fmt::Write;

use tidings_core::flow::Flow;
use tidings_core::time::{Span, Time};
use tidings_engine::Sample;

use super::show::compact;

const STEPS: i64 = 60;

pub struct Chart {
    pub title: &'static str,
    pub unit: &'static str,
    pub lines: Vec<Line>,
    pub x_ticks: Vec<(f64, String)>,
    pub y_ticks: [(u8, String); 3],
}

pub struct Line {
    pub name: &'static str,
    pub color: &'static str,
    pub latest: String,
    pub path: String,
    pub area: String,
}

/// What happened between two samples.
struct Step<'a> {
    end: &'a Sample,
    seconds: f64,
    flow: Flow,
}

/// A line's name, its colour, and its value at a step if it has one there.
type Series = (&'static str, &'static str, fn(&Step) -> Option<f64>);

/// What the values are, and how one is written.
type Unit = (&'static str, fn(f64) -> String);

struct Plot<'a> {
    steps: Vec<Step<'a>>,
    start: Time,
    period: Span,
}

pub fn charts(samples: &[Sample], period: Span, now: Time) -> Vec<Chart> {
    let plot = Plot::new(samples, period, now);
    let (rate, count): (Unit, Unit) = (("per second", compact), ("deliveries", compact));
    vec![
        plot.chart("Accepted", rate, &[("deliveries", "blue", |at| at.rate(at.flow.accepted))]),
        plot.chart("Delivered", rate, &[("deliveries", "green", |at| at.rate(at.flow.delivered))]),
        plot.chart(
            "Latency",
            ("from accept to delivery, at most", duration),
            &[("median", "blue", |at| at.latency(0.5)), ("p99", "amber", |at| at.latency(0.99))],
        ),
        plot.chart("Retries", rate, &[("attempts", "amber", |at| at.rate(at.flow.retries))]),
        plot.chart("Backlog", count, &[("pending", "blue", |at| Some(at.end.pending as f64))]),
        plot.chart("Dead", count, &[("dead", "red", |at| Some(at.end.dead as f64))]),
    ]
}

impl Step<'_> {
    fn rate(&self, count: i64) -> Option<f64> {
        Some(count.max(0) as f64 / self.seconds)
    }

    fn latency(&self, share: f64) -> Option<f64> {
        self.flow.since_accept.within(share).map(|span| span.0 as f64)
    }
}

impl<'a> Plot<'a> {
    fn new(samples: &'a [Sample], period: Span, now: Time) -> Self {
        let start = now + Span(-period.0);
        // Steps lie on the clock's own grid, so that a line keeps its shape as it moves.
        let step_of = |sample: &Sample| sample.at.0 / (period.0 / STEPS);
        let ends =
            samples.chunk_by(|one, next| step_of(one) == step_of(next)).flat_map(<[_]>::last);
        let ends: Vec<&Sample> = samples.first().into_iter().chain(ends).collect();
        let steps = ends.iter().zip(ends.iter().skip(1)).map(|(before, end)| Step {
            end,
            seconds: (end.at - before.at).0 as f64 / 1_000.0,
            flow: end.flow.since(&before.flow),
        });
        let steps = steps.filter(|step| step.seconds > 0.0 && step.end.at >= start).collect();
        Self { steps, start, period }
    }

    fn chart(&self, title: &'static str, (unit, show): Unit, series: &[Series]) -> Chart {
        let values = series.iter().flat_map(|(_, _, value)| self.steps.iter().filter_map(value));
        let top = round_top(values.fold(0.0, f64::max));
        Chart {
            title,
            unit,
            lines: series.iter().map(|series| self.line(series, top, show)).collect(),
            x_ticks: self.x_ticks(),
            y_ticks: [(0, show(top)), (50, show(top / 2.0)), (100, "0".to_owned())],
        }
    }

    fn line(&self, &(name, color, value): &Series, top: f64, show: fn(f64) -> String) -> Line {
        let point = |step: &Step| Some((self.x(step.end.at), 100.0 - 100.0 * value(step)? / top));
        let points: Vec<_> = self.steps.iter().map(point).collect();
        let (mut path, mut area) = (String::new(), String::new());
        // A step with no value leaves a gap.
        for run in points.split(Option::is_none) {
            let (Some(Some((left, y))), Some(Some((right, _)))) = (run.first(), run.last()) else {
                continue;
            };
            let rest: String =
                run.iter().flatten().map(|(x, y)| format!("L{x:.1} {y:.1}")).collect();
            let _ = write!(path, "M{left:.1} {y:.1}{rest}");
            let _ = write!(area, "M{left:.1} 100{rest}L{right:.1} 100Z");
        }
        let latest = self.steps.last().and_then(value).map_or("–".to_owned(), show);
        Line { name, color, latest, path, area }
    }

    fn x(&self, at: Time) -> f64 {
        (100.0 * (at - self.start).0 as f64 / self.period.0 as f64).min(100.0)
    }

    fn x_ticks(&self) -> Vec<(f64, String)> {
        let (count, shown) =
            if self.period > Span::minutes(1) { (5, "hh:mm") } else { (3, "hh:mm:ss") };
        let every = self.period.0 / count;
        let ticks = (1..=count).map(|index| Time((self.start.0 / every + index) * every));
        let label =
            |at: Time| at.to_string().chars().skip("yyyy-mm-ddT".len()).take(shown.len()).collect();
        ticks.map(|at| ((self.x(at) * 10.0).round() / 10.0, label(at))).collect()
    }
}

fn duration(millis: f64) -> String {
    match millis {
        ..1e3 => format!("{} ms", compact(millis)),
        _ => format!("{} s", compact(millis / 1e3)),
    }
}

/// The next number that is round, and whose half is too.
fn round_top(highest: f64) -> f64 {
    let highest = highest.max(2.0);
    let magnitude = 10_f64.powf(highest.log10().floor());
    let tops = [1.0, 2.0, 4.0, 6.0, 8.0].map(|digit| digit * magnitude);
    tops.into_iter().find(|top| *top >= highest).unwrap_or(10.0 * magnitude)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_are_drawn_as_rates_against_a_round_axis() {
        let sample = |second: i64| Sample {
            at: Time(second * 1_000),
            flow: Flow { accepted: 30 * second, ..Flow::default() },
            ..Sample::default()
        };
        let samples = [0, 150, 300].map(sample);
        let charts = charts(&samples, Span::minutes(5), Time(300_000));

        let (accepted, latency) = (&charts[0], &charts[2]);
        assert_eq!(accepted.y_ticks[0].1, "40");
        assert_eq!(accepted.x_ticks[0], (20.0, "00:01".to_owned()));
        assert_eq!(accepted.lines[0].latest, "30");
        assert_eq!(accepted.lines[0].path, "M50.0 25.0L50.0 25.0L100.0 25.0");
        assert_eq!(latency.lines[0].path, "", "nothing was delivered");
    }
}
