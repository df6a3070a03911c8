//! The plan as an SVG document, with no script and no outside file.

use slurm_balanced::harmless::markup;
use slurm_balanced::live::chart::{Band, Chart, Kind, Piece};
use slurm_balanced::model::Time;

use super::{band_label, band_sizes, describe, letter, ticks};
use crate::clock::moment;

const WIDTH: f64 = 960.0;
const PADDING: f64 = 16.0;
const TOP: f64 = 58.0;
const GAP: f64 = 4.0;
const LINE: f64 = 18.0;
/// About what one character takes at the font's size.
const CHARACTER: f64 = 7.0;
const GROUPS_HEIGHT: usize = 440;
const TALLEST_NODE: usize = 56;
/// One CPU of a large node must still be seen.
const THINNEST: f64 = 2.0;
const FREE: &str = "#f1f3f5";
const RESERVED: [&str; 6] = ["#f5b041", "#7dcea0", "#f1948a", "#c39bd3", "#f7dc6f", "#76d7c4"];

struct Canvas<'a> {
    chart: &'a Chart,
    left: f64,
    body: String,
}

pub fn draw(chart: &Chart) -> String {
    let longest = chart.bands.iter().map(|band| band_label(band).chars().count()).max().unwrap_or(0);
    let left = (PADDING + 8.0 + longest as f64 * CHARACTER).min(WIDTH / 3.0);
    let mut canvas = Canvas { chart, left, body: String::new() };
    let title = format!("The plan at {}", moment(chart.start));
    canvas.text(PADDING, 24.0, r#"font-size="15" font-weight="bold""#, &title);
    let mut y = TOP;
    for (band, height) in band_sizes(chart, GROUPS_HEIGHT, LINE as usize) {
        let height = if band.theme.is_some() { height } else { height.min(TALLEST_NODE) } as f64;
        canvas.band(band, y, height);
        y += height + GAP;
    }
    for (ahead, label) in ticks(chart, 12) {
        let x = canvas.x(chart.start + ahead);
        canvas.body +=
            &format!(r#"<path d="M{x:.1} {}V{y}" stroke="black" stroke-opacity=".13"/>"#, TOP - 5.0);
        canvas.text(x, TOP - 9.0, r#"text-anchor="middle""#, &label);
    }
    let height = canvas.legend(y + LINE + GAP);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" width=\"{WIDTH}\" \
         height=\"{height}\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#212529\" role=\"img\">\n\
         <title>{}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
        markup(&title),
        canvas.body
    )
}

fn colour(kind: Kind, claim: Option<usize>) -> &'static str {
    match kind {
        Kind::Running => "#8fb8de",
        Kind::Hidden => "#b8c7d6",
        Kind::Reserved => claim.map_or("#e0c9a6", |claim| RESERVED[claim % RESERVED.len()]),
        Kind::AdvanceReservation => "#d5cfc7",
        Kind::Down => "#6c757d",
    }
}

impl Canvas<'_> {
    fn x(&self, time: Time) -> f64 {
        let part = (time - self.chart.start) as f64 / (self.chart.end - self.chart.start) as f64;
        (self.left + part * (WIDTH - PADDING - self.left)).round()
    }

    fn text(&mut self, x: f64, y: f64, attributes: &str, text: &str) {
        self.body += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" {attributes}>{}</text>\n", markup(text));
    }

    fn rect(&mut self, [x, y, width, height]: [f64; 4], fill: &str, attributes: &str, tip: &str) {
        let tip = if tip.is_empty() { String::new() } else { format!("<title>{}</title>", markup(tip)) };
        self.body += &format!(
            "<rect x=\"{x:.2}\" y=\"{y:.2}\" width=\"{width:.2}\" height=\"{height:.2}\" fill=\"{fill}\" \
             {attributes}>{tip}</rect>\n"
        );
    }

    fn band(&mut self, band: &Band, top: f64, height: f64) {
        self.text(self.left - 8.0, top + height / 2.0 + 4.0, r#"text-anchor="end""#, &band_label(band));
        self.rect([self.left, top, WIDTH - PADDING - self.left, height], FREE, "", &band.nodes);
        let mut labels = Vec::new();
        for layer in band.pieces.chunk_by(|a, b| (a.kind, a.claim) == (b.kind, b.claim)) {
            let Piece { kind, claim, .. } = layer[0];
            let entry = claim.map(|claim| &self.chart.claims[claim]);
            let tip = entry.map(|entry| describe(entry, self.chart)).unwrap_or_default();
            let frame = |piece: &Piece| {
                let scale = height / band.cpus.max(1) as f64;
                let (x, y) = (self.x(piece.start), top + height - piece.high as f64 * scale);
                [x, y, self.x(piece.end) - x, ((piece.high - piece.low) as f64 * scale).max(THINNEST)]
            };
            let frames: Vec<_> = layer.iter().map(frame).collect();
            // The steps of a staircase must join without seams, and neighbouring jobs must not.
            let is_boxed = matches!(frames[..], [[.., width, height]] if width.min(height) > 2.0 * THINNEST);
            let edge = if is_boxed { r#"stroke="white""# } else { r#"shape-rendering="crispEdges""# };
            frames.iter().for_each(|&frame| self.rect(frame, colour(kind, claim), edge, &tip));
            let roomiest =
                frames.into_iter().filter(|frame| frame[3] >= 12.0).max_by(|a, b| a[2].total_cmp(&b[2]));
            labels.extend(roomiest.zip(claim));
        }
        for ([x, y, width, height], claim) in labels {
            let entry = &self.chart.claims[claim];
            let short =
                if entry.kind == Kind::Reserved { letter(claim).to_string() } else { entry.id.clone() };
            let long = format!("{short} {}", entry.name);
            let fitting =
                [long, short].into_iter().find(|it| it.chars().count() as f64 * CHARACTER + 6.0 < width);
            if let Some(label) = fitting {
                self.text(x + 4.0, y + height / 2.0 + 4.0, r#"font-size="11" pointer-events="none""#, &label);
            }
        }
    }

    /// Gives the height of the whole picture.
    fn legend(&mut self, mut y: f64) -> f64 {
        let chart = self.chart;
        let is_drawn =
            |kind| chart.bands.iter().flat_map(|band| &band.pieces).any(|piece| piece.kind == kind);
        let keys = [(Kind::Running, "running"), (Kind::Hidden, "running, end hidden"), (Kind::Down, "down")];
        let keys =
            keys.into_iter().filter(|&(kind, _)| is_drawn(kind)).map(|(kind, key)| (colour(kind, None), key));
        let mut x = self.left;
        for (fill, key) in keys.chain([(FREE, "free: open to backfill")]) {
            self.key(x, y, fill, key);
            x += 36.0 + key.len() as f64 * CHARACTER;
        }
        for (index, entry) in chart.claims.iter().enumerate().filter(|(_, entry)| entry.kind != Kind::Running)
        {
            y += LINE;
            let mark = if entry.kind == Kind::Reserved {
                format!("{}: reserved for ", letter(index))
            } else {
                "".into()
            };
            self.key(self.left, y, colour(entry.kind, Some(index)), &(mark + &describe(entry, chart)));
        }
        for note in &chart.notes {
            y += LINE;
            self.text(self.left, y, "", note);
        }
        y + PADDING
    }

    fn key(&mut self, x: f64, y: f64, fill: &str, text: &str) {
        self.rect([x, y - 10.0, 12.0, 12.0], fill, r##"stroke="#adb5bd""##, "");
        self.text(x + 18.0, y, "", text);
    }
}
