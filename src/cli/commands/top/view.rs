//! Draws `top`. All text from servers and callers goes through `visible`, so it cannot control the terminal.

use ratatui::Frame;
use ratatui::layout::Constraint::{self, Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Block, Borders, Paragraph, Table, TableState};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::model::{Model, Overlay, PANES, Pane, Row, Tone};
use crate::display::{count, visible};

/// The column whose cells keep their end when they are cut. Paths differ at their ends.
const DIRECTORY: &str = "directory";

impl Pane {
    fn title(self) -> &'static str {
        match self {
            Self::Instances => "Instances",
            Self::Sessions => "Sessions",
            Self::Calls => "Calls",
        }
    }

    fn columns(self) -> &'static [(&'static str, Constraint)] {
        match self {
            Self::Instances => &[
                ("server", Fill(3)),
                ("state", Length(8)),
                ("for", Fill(3)),
                (DIRECTORY, Fill(5)),
                ("calls", Length(6)),
                ("mean", Length(6)),
                ("memory", Length(8)),
            ],
            Self::Sessions => &[
                ("session", Fill(3)),
                (DIRECTORY, Fill(4)),
                ("last call", Fill(5)),
                ("instances", Length(9)),
                ("memory", Length(8)),
            ],
            Self::Calls => &[
                ("UTC", Length(8)),
                ("call", Fill(5)),
                ("session", Fill(2)),
                ("state", Fill(5)),
                ("time", Length(8)),
            ],
        }
    }
}

pub fn draw(frame: &mut Frame, model: &mut Model) {
    model.measure();
    let [heading, body, details, keys] =
        Layout::vertical([Length(1), Fill(1), Length(1), Length(1)]).areas(frame.area());
    let mut title = vec![Span::from(model.heading()).bold()];
    if !model.approvals.is_empty() {
        title.push("  ".into());
        title.push(format!(" {} to approve ", count(model.approvals.len(), "call")).black().on_yellow());
    }
    frame.render_widget(Line::from(title), heading);
    if let Some(overlay) = &mut model.overlay {
        draw_overlay(frame, overlay, body);
        let choices: String =
            overlay.choices.iter().map(|(key, label, _)| format!("{key} {label}  ")).collect();
        frame.render_widget(Line::from(format!("{choices}↑↓ scroll  esc back")).reversed(), keys);
        return;
    }
    let rows = PANES.map(|pane| model.rows(pane));
    let mut selected_details = String::new();
    for (pane, area) in PANES.into_iter().zip(pane_areas(body, &rows, model.focus)) {
        let rows = &rows[pane as usize];
        let selected = model.selected_index(pane, rows).filter(|_| pane == model.focus);
        selected_details.extend(selected.map(|index| rows[index].details.as_str()));
        draw_pane(frame, pane, rows, selected, pane == model.focus, area);
    }
    let note = if model.message.is_empty() {
        visible(&selected_details).dim()
    } else {
        visible(&model.message).bold()
    };
    frame.render_widget(note, details);
    frame.render_widget(
        Line::from(format!("↑↓ select  tab pane  {}  a approve  q quit", model.focus.keys())).reversed(),
        keys,
    );
}

/// The focused pane gets half of the height. A list that is short leaves the rest of its share to the calls.
fn pane_areas(body: Rect, rows: &[Vec<Row>; 3], focus: Pane) -> [Rect; 3] {
    const TITLE_LINES: usize = 2;
    let height = |pane: Pane| {
        let share = if pane == focus { body.height / 2 } else { body.height / 4 + 1 };
        Length((rows[pane as usize].len() + TITLE_LINES).min(share.into()) as u16)
    };
    Layout::vertical([height(Pane::Instances), height(Pane::Sessions), Fill(1)]).areas(body)
}

fn draw_pane(
    frame: &mut Frame,
    pane: Pane,
    rows: &[Row],
    selected: Option<usize>,
    has_focus: bool,
    area: Rect,
) {
    let position = selected.map(|index| format!("{} of ", index + 1)).unwrap_or_default();
    let style = if has_focus { Style::new().cyan().bold() } else { Style::new().dim() };
    let title = format!("{} ({position}{}) ", pane.title(), rows.len());
    let block = Block::new().borders(Borders::TOP).border_style(style).title(title);
    let (names, constraints): (Vec<_>, Vec<_>) = pane.columns().iter().copied().unzip();
    let widths: Vec<_> =
        Layout::horizontal(constraints).spacing(1).split(area).iter().map(|column| column.width).collect();
    let table_row = |row: &Row| {
        let columns = row.cells.iter().zip(&names).zip(&widths);
        let cells =
            columns.map(|((text, name), width)| fit(&visible(text), (*width).into(), *name == DIRECTORY));
        widgets::Row::new(cells).fg(match row.tone {
            Tone::Plain => Color::Reset,
            Tone::Active => Color::Green,
            Tone::Waiting => Color::Yellow,
            Tone::Failed => Color::Red,
        })
    };
    let table = Table::new(rows.iter().map(table_row), widths.iter().copied())
        .header(widgets::Row::new(names.iter().copied()).dim())
        .row_highlight_style(Style::new().reversed())
        .block(block);
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(selected));
}

fn draw_overlay(frame: &mut Frame, overlay: &mut Overlay, area: Rect) {
    let lines: Vec<_> =
        overlay.text.lines().flat_map(|line| wrap(&visible(line), area.width.into())).collect();
    let hidden = lines.len().saturating_sub(usize::from(area.height).saturating_sub(1));
    overlay.scroll = overlay.scroll.min(hidden);
    let first = hidden - overlay.scroll;
    let above = if first > 0 { format!("({} above) ", count(first, "line")) } else { String::new() };
    let title = format!("{} {above}", visible(&overlay.title));
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().cyan().bold()).title(title);
    let shown: Vec<_> = lines.into_iter().skip(first).take(area.height.into()).map(Line::from).collect();
    frame.render_widget(Paragraph::new(shown).block(block), area);
    overlay.has_been_drawn = true;
}

/// Breaks the text into lines of at most `width` columns. No character is dropped, not even a space.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    let mut used = 0;
    for c in text.chars() {
        let columns = c.width().unwrap_or(1);
        if used + columns > width {
            lines.push(String::new());
            used = 0;
        }
        lines.last_mut().expect("it starts with one").push(c);
        used += columns;
    }
    lines
}

/// Cuts the text to `width` columns, and marks the cut.
fn fit(text: &str, width: usize, keeps_end: bool) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    let start = |text: &str| wrap(text, width.saturating_sub(1)).swap_remove(0) + "…";
    if keeps_end { reversed(&start(&reversed(text))) } else { start(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_cell_fits_and_a_path_keeps_its_end() {
        assert_eq!(fit("天气查询", 6, false), "天气…");
        assert_eq!(fit("/work/tree-12", 8, true), "…tree-12");
        assert_eq!(fit("short", 5, true), "short");
    }
}
