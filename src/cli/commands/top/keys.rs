//! What each key does in `top`. Anything that ends a call or an instance asks first.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::model::{Action, Model, Overlay, PANES, Pane, Row, RowId};
use crate::api::operations::{Approval, Decision};

const PAGE: isize = 10;

impl Pane {
    pub fn keys(self) -> &'static str {
        match self {
            Self::Instances => "r restart  s stop  l log",
            Self::Sessions => "s stop",
            Self::Calls => "c cancel  l log",
        }
    }
}

/// How many lines down a key moves.
fn movement(key: KeyCode) -> Option<isize> {
    Some(match key {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -PAGE,
        KeyCode::PageDown => PAGE,
        KeyCode::Home | KeyCode::Char('g') => -isize::MAX,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => return None,
    })
}

impl Model {
    /// The index of the pane's selected row. If that row has gone, the one in its place is selected.
    pub fn selected_index(&mut self, pane: Pane, rows: &[Row]) -> Option<usize> {
        let (id, index) = &mut self.selections[pane as usize];
        let last = rows.len().checked_sub(1)?;
        *index = rows.iter().position(|row| Some(&row.id) == id.as_ref()).unwrap_or((*index).min(last));
        // Until the person has moved, the top row is selected, whichever that is.
        if id.is_some() {
            *id = Some(rows[*index].id.clone());
        }
        Some(*index)
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return (key.code == KeyCode::Char('c')).then_some(Action::Quit);
        }
        self.message.clear();
        if self.overlay.is_some() {
            return self.press_in_overlay(key.code);
        }
        match key.code {
            KeyCode::Char('q') => return Some(Action::Quit),
            KeyCode::Tab => self.focus = PANES[(self.focus as usize + 1) % PANES.len()],
            KeyCode::BackTab => self.focus = PANES[(self.focus as usize + PANES.len() - 1) % PANES.len()],
            KeyCode::Char('a') => match self.approvals.first() {
                Some(approval) => self.overlay = Some(approval_overlay(approval)),
                None => self.message = "No call is waiting for approval.".into(),
            },
            other => return self.press_on_row(other),
        }
        None
    }

    fn press_in_overlay(&mut self, key: KeyCode) -> Option<Action> {
        let overlay = self.overlay.as_mut().filter(|overlay| overlay.has_been_drawn)?;
        if let Some(down) = movement(key) {
            overlay.scroll = overlay.scroll.saturating_add_signed(-down);
            return None;
        }
        let chosen = overlay.choices.iter().find(|(letter, ..)| key == KeyCode::Char(*letter));
        let action = chosen.map(|(.., action)| action.clone());
        if action.is_some() || matches!(key, KeyCode::Esc | KeyCode::Char('q' | 'n')) {
            self.overlay = None;
        }
        action
    }

    fn press_on_row(&mut self, key: KeyCode) -> Option<Action> {
        let rows = self.rows(self.focus);
        let index = self.selected_index(self.focus, &rows)?;
        if let Some(down) = movement(key) {
            let index = index.saturating_add_signed(down).min(rows.len() - 1);
            self.selections[self.focus as usize] = (Some(rows[index].id.clone()), index);
            return None;
        }
        let row = &rows[index];
        let (question, action) = match (key, &row.id) {
            (KeyCode::Char('l'), _) => return row.server.clone().map(Action::ReadLog),
            (KeyCode::Char('c'), RowId::Call(id)) => ("Cancel this call?", Action::Cancel(*id)),
            (KeyCode::Char('r'), &RowId::Instance(id)) => {
                ("Restart this instance?", Action::StopInstance { id, restart: true })
            }
            (KeyCode::Char('s'), &RowId::Instance(id)) => {
                ("Stop this instance?", Action::StopInstance { id, restart: false })
            }
            (KeyCode::Char('s'), RowId::Session(id)) => {
                ("Stop this session's instances?", Action::StopSession(id.clone()))
            }
            _ => return None,
        };
        let mut text = row.details.replace('\n', " ");
        for call in self.calls_ended_with(&row.id) {
            text += &format!("\nThat ends {} ({})", call.call, call.origin.description().replace('\n', " "));
        }
        self.overlay = Some(Overlay::new(question.into(), text, vec![('y', "yes", action)]));
        None
    }
}

fn approval_overlay(approval: &Approval) -> Overlay {
    let answer = |decision| Action::Answer { id: approval.id.clone(), decision };
    let mut choices = vec![('y', "allow once", answer(Decision::Once))];
    if approval.offers_session {
        choices.push(('s', "allow for the session", answer(Decision::Session)));
    }
    choices.push(('n', "refuse", answer(Decision::Refuse)));
    Overlay::new("A call needs your approval".into(), approval.description(), choices)
}
