//! Lays the screen out:
//!
//! ```text
//! verdict, cause and next step
//! tabs
//! the page, and a dialog over it
//! the last answer or fault
//! keys
//! ```

use std::time::Duration;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::dialog::Dialog;
use super::keymap::Action;
use super::theme::Theme;
use super::view::{Page, Role, View};
use super::widgets::{Text, clip_start, escaped_span, line, paint, paint_scrolled, panel, plain, wrap};
use super::{header, pages};
use crate::status::{Grade, Kind, Snapshot};

const NOTICE_TIME: Duration = Duration::from_secs(8);
const DIALOG_WIDTH: u16 = 76;

pub struct Scene<'a> {
    pub view: &'a View,
    pub snapshot: &'a Snapshot,
    pub theme: &'a Theme,
}

/// Tells how far what it drew can be scrolled.
pub fn draw(frame: &mut Frame, view: &View, snapshot: &Snapshot, theme: &Theme) -> usize {
    let (scene, area, buffer) = (Scene { view, snapshot, theme }, frame.area(), frame.buffer_mut());
    buffer.set_style(area, theme.base);
    let within = |area: Rect| area.inner(Margin::new(1, 0));
    let width = usize::from(within(area).width);
    let (verdict, news) = (header::lines(&scene, width), news(&scene, width));
    // On a tiny screen the verdict has the first claim, then the keys.
    let mut room = area.height;
    let [top, keys, last, tabs] = [verdict.len(), 1, news.len(), 1].map(|rows| {
        let granted = room.min(rows as u16);
        room -= granted;
        granted
    });
    let [top, tabs, body, last, keys] =
        Layout::vertical([top, tabs, room, last, keys].map(Constraint::Length)).areas(area);
    paint(buffer, within(top), verdict);
    draw_tabs(buffer, within(tabs), &scene);
    let mut scroll_limit =
        if body.height >= 3 && body.width >= 12 { pages::draw(buffer, body, &scene) } else { 0 };
    paint(buffer, within(last), news);
    paint(buffer, within(keys), [hints(&scene, width)]);
    if snapshot.stale.is_some() || view.dialog.is_some() {
        buffer.set_style(body, theme.dim.not_bold());
    }
    if let Some(dialog) = &view.dialog {
        scroll_limit = draw_dialog(buffer, if body.height >= 12 { body } else { area }, dialog, theme);
    }
    theme.finish(buffer);
    scroll_limit
}

fn draw_tabs(buffer: &mut Buffer, area: Rect, Scene { view, snapshot, theme }: &Scene) {
    let mut tabs = Line::default();
    for (page, action, name) in View::tabs(snapshot) {
        let key = view.key(*action).map(|key| format!(" {key}")).unwrap_or_default();
        let chosen = theme.accent.bold().reversed();
        let (key_style, name_style) =
            if *page == view.tab { (chosen, chosen) } else { (theme.accent, theme.dim) };
        tabs.extend([escaped_span(key, key_style), escaped_span(format!(" {name} "), name_style)]);
    }
    let role = match view.role {
        Role::Owner => "",
        Role::Operator => "attached  ",
        Role::Observer => "read-only  ",
    };
    let notes = [format!("{role}{}", snapshot.clock(snapshot.taken_at)), role.trim_end().to_owned()];
    let note = notes.into_iter().find(|note| tabs.width() + note.len() < area.width.into());
    paint(buffer, area, [tabs]);
    paint(buffer, area, note.map(|note| line(note, theme.dim).right_aligned()));
}

/// The filter while it is typed, the answer to the last key while it is fresh, or else the last fault.
fn news(Scene { view, snapshot, theme }: &Scene, width: usize) -> Vec<Text> {
    let faults =
        snapshot.readings().filter_map(|reading| Some((&reading.name, reading.last_fault.as_ref()?)));
    let by_key =
        |action, text: &str| view.key(action).map(|key| format!(" {key} {text}")).unwrap_or_default();
    let news = match (&view.notice, faults.max_by_key(|(_, record)| record.last_seen)) {
        _ if view.is_typing_filter => Line::from(vec![
            escaped_span("filter: ", theme.accent),
            plain(&view.filter),
            plain(" ").reversed(),
        ]),
        _ if view.is_waiting => line("Waiting for the agent…", theme.dim),
        (Some((at, grade, text)), _) if snapshot.age(*at) < NOTICE_TIME => {
            return wrap(line(text, theme.grade(*grade)), width, 0).into_iter().take(3).collect();
        }
        _ if snapshot.plan.change_pending => {
            let text = format!(
                "The configuration has changed; the reload is pending.{}",
                by_key(Action::Reload, "previews it.")
            );
            line(text, theme.grade(Grade::Warning))
        }
        _ if view.page != Page::Lab
            && !snapshot.drills.is_empty()
            && snapshot.drills.iter().all(|drill| !drill.injected) =>
        {
            line(
                format!(
                    "This is a demo, with real components.{}",
                    by_key(Action::Lab, "breaks things on purpose.")
                ),
                theme.second,
            )
        }
        (_, Some((name, record))) => line(
            format!("last fault {} {name} {}", snapshot.clock(record.last_seen), record.fault),
            theme.dim,
        ),
        (_, None) => line("no fault so far", theme.dim),
    };
    vec![news]
}

/// The keys that matter on this page, as many as fit. Help and quit always do.
fn hints(Scene { view, snapshot, theme }: &Scene, width: usize) -> Text {
    use Action::*;
    let row = view.selected_row(snapshot);
    let of_row = row.map_or(Vec::new(), |row| {
        let pause = (Pause, if row.reading.paused_at.is_some() { "resume" } else { "pause" });
        match row.kind {
            Kind::Source if row.can_be_reset(snapshot) => vec![pause, (Reset, "reset")],
            Kind::Source => vec![pause],
            Kind::Channel if row.can_be_reset(snapshot) => vec![(Reset, "reset"), (Skip, "skip first")],
            Kind::Channel => vec![(Skip, "skip first")],
            Kind::Sink => vec![pause, (Retry, "retry")],
        }
    });
    let wanted = match (view.page, &view.dialog) {
        (_, Some(dialog)) => {
            let yes = (dialog.verb.is_some() && dialog.field.is_none()).then_some((Confirm, "yes"));
            [(NextView, "switch"), (Open, "choose"), (Back, "cancel")].into_iter().chain(yes).collect()
        }
        (Page::Flows, _) => {
            let rest = vec![
                (Tap, "tap"),
                (Reload, "reload"),
                (Filter, "filter"),
                (FaultsOnly, "faults"),
                (Report, "report"),
                (Zoom, "zoom"),
            ];
            [vec![(Open, "detail")], of_row, rest].concat()
        }
        (Page::Hosts, _) => [vec![(Open, "detail")], of_row, vec![(Tap, "tap")]].concat(),
        (Page::Detail, _) => [
            vec![(Back, "back")],
            of_row,
            vec![(Tap, "tap"), (Counts, "counts"), (Zoom, "zoom"), (Right, "next")],
        ]
        .concat(),
        (Page::Tap, _) => {
            vec![(Back, "back"), (Freeze, "freeze"), (Up, "older"), (Skip, "skip first"), (Right, "next")]
        }
        (Page::Dirty, _) => vec![
            (Replay, "replay"),
            (Export, "export"),
            (Discard, "discard"),
            (Left, "older"),
            (Right, "newer"),
        ],
        (Page::Timeline, _) => vec![(Up, "earlier"), (Filter, "filter"), (Report, "report")],
        (Page::Log, _) => {
            vec![(Up, "earlier"), (Filter, "filter"), (FaultsOnly, "faults"), (Report, "report")]
        }
        (Page::System, _) => vec![(Zoom, "zoom"), (Report, "report")],
        (Page::Lab, _) if view.offers(Fix) => vec![(Open, "inject or heal"), (Down, "next"), (Back, "back")],
        _ => vec![(Back, "back"), (Down, "scroll")],
    };
    let spans = |(action, label): (Action, &str)| {
        view.key(action).map(|key| {
            vec![
                escaped_span(key.to_string(), theme.accent.bold()),
                escaped_span(format!(" {label}  "), theme.dim),
            ]
        })
    };
    let always = [(Help, "help"), (Quit, if view.role == Role::Owner { "quit" } else { "detach" })];
    let always: Vec<Span> =
        always.into_iter().filter(|_| view.dialog.is_none()).filter_map(spans).flatten().collect();
    let mut used: usize = always.iter().map(Span::width).sum();
    let fitting = wanted.into_iter().filter_map(spans).take_while(|hint| {
        used += hint.iter().map(Span::width).sum::<usize>();
        used <= width
    });
    fitting.flatten().chain(always).collect()
}

fn draw_dialog(buffer: &mut Buffer, area: Rect, dialog: &Dialog, theme: &Theme) -> usize {
    let width = usize::from(DIALOG_WIDTH.min(area.width).saturating_sub(4));
    let hang = |text: &str| text.len() - text.trim_start().len();
    let lines: Vec<_> =
        dialog.lines.iter().flat_map(|text| wrap(plain(text).into(), width, hang(text))).collect();
    let mut controls = vec![Line::default()];
    if let Some((label, typed)) = &dialog.field {
        let typed = clip_start(typed, width.saturating_sub(label.len() + 3));
        controls.push(Line::from(vec![
            escaped_span(format!("{label}: "), theme.accent),
            plain(typed).bold(),
            plain(" ").reversed(),
        ]));
        controls.push(line(dialog.complaint.as_deref().unwrap_or_default(), theme.bad));
    }
    let button = |label: &str, has_focus: bool, style: Style| match has_focus {
        true => escaped_span(format!("[ {label} ]"), style.bold().reversed()),
        false => escaped_span(format!("  {label}  "), style),
    };
    let mut buttons = Line::from(button(
        if dialog.verb.is_some() { "Cancel" } else { "Close" },
        !dialog.is_on_verb,
        theme.accent,
    ));
    buttons.extend(
        dialog
            .verb
            .into_iter()
            .flat_map(|verb| [plain("   "), button(verb, dialog.is_on_verb, theme.warning)]),
    );
    controls.push(buttons.centered());

    let height = (lines.len() + controls.len() + 3).min(area.height.into()) as u16;
    let area = area.centered(Constraint::Length(DIALOG_WIDTH), Constraint::Length(height));
    Clear.render(area, buffer);
    buffer.set_style(area, theme.base);
    let inner =
        panel(buffer, area, &dialog.title, Line::default(), &Theme { border: theme.accent, ..*theme });
    let rows = [
        Constraint::Length((inner.height > 3).into()),
        Constraint::Fill(1),
        Constraint::Length(controls.len() as u16),
    ];
    let [_, text, below] = Layout::vertical(rows).areas(inner);
    paint(buffer, below, controls);
    paint_scrolled(buffer, text, lines, dialog.scroll, theme)
}
