//! The verdicts as an SVG chart: a bar for each, against one line that stands for every target.

use crate::verdict::Verdict;

const WIDTH: usize = 900;
const ROW: usize = 24;
const TOP: usize = 56;
/// Where the bars begin, and the length of one that just meets its target.
const LEFT: f64 = 390.0;
const TARGET: f64 = 140.0;
/// A bar is cut at this many times its target.
const LONGEST: f64 = 2.0;

pub fn svg(verdicts: &[Verdict]) -> String {
    let bars = verdicts.iter().enumerate().map(|(index, verdict)| {
        let (top, [figure, target, word]) = (TOP + ROW * index, verdict.words());
        let (baseline, length) = (top + 12, TARGET * verdict.margin().min(LONGEST));
        let colour = if verdict.is_met() { "#2a7ab9" } else { "#d1590f" };
        let (before, after) = (LEFT - 10.0, LEFT + TARGET * LONGEST + 10.0);
        format!(
            "<text x='{before}' y='{baseline}' text-anchor='end'>{}</text>\
             <rect x='{LEFT}' y='{top}' width='{length:.1}' height='16' rx='2' fill='{colour}'/>\
             <text x='{after}' y='{baseline}'><tspan fill='{colour}' font-weight='bold'>{word}</tspan> {figure} ({target})</text>\n",
            verdict.what
        )
    });
    let (height, line) = (TOP + ROW * verdicts.len() + 8, LEFT + TARGET);
    let met = verdicts.iter().filter(|verdict| verdict.is_met()).count();
    let title = format!("{met} of {} targets are met", verdicts.len());
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' role='img' font-family='sans-serif' \
         font-size='12' fill='#1f2328'>\n<title>{title}</title>\n<rect width='100%' height='100%' fill='#fff'/>\n\
         <text x='16' y='24' font-size='15' font-weight='bold'>{title}</text>\n\
         <text x='{line}' y='42' text-anchor='middle'>target (longer is better; bars are cut at {LONGEST}x)</text>\n{}\
         <path d='M{line} 48V{height}' stroke='#1f2328' stroke-dasharray='3 3'/>\n</svg>\n",
        String::from_iter(bars)
    )
}
