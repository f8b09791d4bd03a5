//! Regret over time, as SVG. Only this crate's own names and numbers go into it, so nothing needs escaping.

use crate::{Comparison, Method};

/// Indexed by method. Colours that share a panel can be told apart by colour-blind readers.
const COLOURS: [&str; Method::ALL.len()] = [
    "#000000", "#0072b2", "#999999", "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#d55e00", "#d55e00",
    "#0072b2", "#999999", "#e69f00", "#56b4e9", "#009e73", "#cc79a7",
];
const PANELS_ACROSS: usize = 3;
const PANEL: [usize; 2] = [340, 240];
const PLOT: [f64; 2] = [260.0, 170.0];
const LEGEND_WIDTH: usize = 140;

/// Draws a panel for each comparison, with a line for each method.
pub fn chart(comparisons: &[&Comparison]) -> String {
    let across = comparisons.len().clamp(1, PANELS_ACROSS);
    let (width, height) = (LEGEND_WIDTH + across * PANEL[0], comparisons.len().div_ceil(across) * PANEL[1]);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12'>\n<title>Regret over time; lower is better</title>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    let is_shown =
        |method: &Method| comparisons.iter().flat_map(|one| &one.methods).any(|one| one.method == *method);
    for (line, method) in Method::ALL.into_iter().filter(is_shown).enumerate() {
        let y = 40 + 20 * line;
        svg += &format!(
            "<path d='M10 {y}h20' {}/><text x='36' y='{y}' dy='4'>{}</text>\n",
            stroke(method),
            method.name()
        );
    }
    for (index, comparison) in comparisons.iter().enumerate() {
        let (x, y) = (LEGEND_WIDTH + index % across * PANEL[0] + 55, index / across * PANEL[1] + 30);
        svg += &format!("<g transform='translate({x} {y})'>\n{}</g>\n", panel(comparison));
    }
    svg + "</svg>\n"
}

fn panel(Comparison { name, decisions, methods }: &Comparison) -> String {
    let [width, height] = PLOT;
    // On a table, luck can beat the best model for a while, so regret can dip below zero.
    let values = || methods.iter().flat_map(|standing| standing.curve.iter().copied());
    let (low, high) = (values().fold(0.0, f64::min).floor(), values().fold(1.0, f64::max).ceil());
    let y = |regret: f64| height * (high - regret) / (high - low);
    let mut svg = format!(
        "<text y='-10' font-weight='bold'>{name}: regret</text>\n<path d='M0 0V{height}H{width}' fill='none' stroke='#666'/>\n\
         <g text-anchor='end'><text x='-5' y='4'>{high}</text><text x='-5' y='{height}'>{low}</text>\
         <text x='{width}' y='{height}' dy='16'>{decisions} decisions</text></g>\n"
    );
    for standing in methods.iter().rev() {
        let step = width / standing.curve.len() as f64;
        let points = std::iter::once(&0.0).chain(&standing.curve).enumerate();
        let points: Vec<_> =
            points.map(|(point, &regret)| format!("{:.1},{:.1}", point as f64 * step, y(regret))).collect();
        svg += &format!("<polyline points='{}' {}/>\n", points.join(" "), stroke(standing.method));
    }
    svg
}

fn stroke(method: Method) -> String {
    let width = if method == Method::Pointsman { 2.5 } else { 1.5 };
    format!("fill='none' stroke='{}' stroke-width='{width}'", COLOURS[method as usize])
}
