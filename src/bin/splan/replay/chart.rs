//! Bar and line charts as inline SVG. Series `n` takes its colour from the page's class `sn`.

use std::fmt::Write;

use slurm_balanced::harmless::markup;

/// How many colours the page defines.
const COLOURS: usize = 6;
const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 20.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = HEIGHT - 46.0;

pub struct Series {
    pub name: String,
    pub values: Vec<f64>,
}

pub struct Chart<'a> {
    pub x_title: &'a str,
    pub y_title: &'a str,
    pub series: &'a [Series],
}

impl Chart<'_> {
    /// One group of bars for each label.
    pub fn bars(&self, labels: &[String]) -> String {
        let (mut svg, top) = self.frame();
        let group = (RIGHT - LEFT) / labels.len() as f64;
        let bar = (0.8 * group / self.series.len() as f64).min(48.0);
        for (place, label) in labels.iter().enumerate() {
            let middle = LEFT + group * (place as f64 + 0.5);
            svg += &text(middle, BOTTOM + 18.0, "middle", label);
            for (index, series) in self.series.iter().enumerate() {
                let (value, x) =
                    (series.values[place], middle + bar * (index as f64 - self.series.len() as f64 / 2.0));
                let y = height_of(value, top);
                let _ = write!(
                    svg,
                    r#"<rect class="s{}" x="{x:.1}" y="{y:.1}" width="{:.1}" height="{:.1}"><title>{}: {value:.1}</title></rect>"#,
                    index % COLOURS,
                    0.92 * bar,
                    BOTTOM - y,
                    markup(&series.name)
                );
            }
        }
        self.finish(svg)
    }

    /// Each value stands for one equal step of the way from 0 to `x_end`.
    pub fn lines(&self, x_end: f64) -> String {
        let (mut svg, top) = self.frame();
        let step = tick_step(x_end);
        for tick in (0..).map(|count| f64::from(count) * step).take_while(|&tick| tick <= x_end) {
            svg += &text(LEFT + (RIGHT - LEFT) * tick / x_end, BOTTOM + 18.0, "middle", &tick_label(tick));
        }
        for (index, series) in self.series.iter().enumerate() {
            let x = |place: usize| LEFT + (RIGHT - LEFT) * (place as f64 + 0.5) / series.values.len() as f64;
            let point = |(place, &value)| format!("{:.1},{:.1} ", x(place), height_of(value, top));
            let points: String = series.values.iter().enumerate().map(point).collect();
            let _ = write!(svg, r#"<polyline class="s{}" points="{points}"/>"#, index % COLOURS);
        }
        self.finish(svg)
    }

    /// The grid and the titles, and the value at the top of the grid.
    fn frame(&self) -> (String, f64) {
        let largest = self.series.iter().flat_map(|series| series.values.iter().copied()).fold(1.0, f64::max);
        let step = tick_step(largest);
        // Rounding must not add a whole step above 100%.
        let ticks = (largest / step - 1e-6).ceil();
        let mut svg = text(0.0, 14.0, "start", self.y_title)
            + &text((LEFT + RIGHT) / 2.0, HEIGHT - 6.0, "middle", self.x_title);
        for tick in (0..=ticks as u32).map(|count| f64::from(count) * step) {
            let y = height_of(tick, ticks * step);
            let _ = write!(svg, r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}"/>"#);
            svg += &text(LEFT - 8.0, y + 4.0, "end", &tick_label(tick));
        }
        (svg, ticks * step)
    }

    fn finish(&self, svg: String) -> String {
        let key = |(index, series): (usize, &Series)| {
            format!(r#"<span><i class="s{}"></i>{}</span>"#, index % COLOURS, markup(&series.name))
        };
        let keys: String = self.series.iter().enumerate().map(key).collect();
        let label = markup(&format!("{} by {}", self.y_title, self.x_title));
        format!(
            r#"<figure><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label}">{svg}</svg><figcaption>{keys}</figcaption></figure>"#
        )
    }
}

fn height_of(value: f64, top: f64) -> f64 {
    BOTTOM - (BOTTOM - TOP) * value / top
}

/// 1, 2 or 5 times a power of ten, such that at most six steps reach `end`.
fn tick_step(end: f64) -> f64 {
    let power = 10f64.powf((end / 6.0).log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|times| times * power)
        .find(|step| step * 6.0 >= end)
        .unwrap_or(10.0 * power)
}

fn tick_label(tick: f64) -> String {
    ((tick * 1e6).round() / 1e6).to_string()
}

fn text(x: f64, y: f64, anchor: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, markup(content))
}
