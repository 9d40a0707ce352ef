"""Everything that a person sees: the command line, the dashboard and the HTML page.

cli/         The command line. `main.py` is the entry point, and `commands.py` declares every command.
headless.py  Training that prints, for scripts.
app.py       The dashboard. It opens `screens/home.py`, or `screens/workspace.py` on a dataset.
panes/       The workspace's five numbered views. They share one `session.Session`.
screens/     Whatever covers the whole terminal, and dialogs.
widgets/     Parts that several panes and screens use.
terminal/    Pictures as Sixel, kitty's protocol or blocks, and asking the terminal which it can do.
phrases.py   Sentences and table rows that all of these share. `page.py` and `sheets.py` write HTML and CSV.

A new action (a key that does something) goes in the class of the pane or screen that offers it:

1. Add `Binding(key, "name", "footer", tooltip="its line in the palette")` to `BINDINGS`, and a method `action_name`.
2. If it is not always available, say when in `check_action`.
3. Leave the work itself to the engine. Run slow work in a `ProgressDialog`, and work that needs torch in a `TorchJob`.
4. Explain any new term in `screens/help.py`, and name the key on the page of docs/ that describes its task.

`action_suspects` in `panes/validation.py` is a short example.
"""
