//! `docs/cli.md`, from the parser of the command line.

use clap::{Arg, Command, CommandFactory};

use super::{anchor, keep, table};
use crate::cli::Cli;

const START: &str = "# Commands

A command ends with 0 if it did its work, 1 if it failed, 2 if its arguments were wrong, and 3 if the change waits for
[a second person](access.md#a-second-person). Those that talk to a host take its [token](access.md) from `ONCEWARD_TOKEN`,
or find the one that a host on this machine made.
";

#[test]
fn the_page_of_commands_is_up_to_date() {
    let mut root = Cli::command();
    root.build();
    let overview = below(&root).map(|it| [format!("[`{}`](#{})", it.get_name(), anchor(name(it))), about(it)]);
    let mut page = format!("{START}\n{}", table(["Command", "Does"], overview));
    page += &format!("## Options of every command\n\n{}", arguments(&root, true));
    below(&root).for_each(|command| describe(command, "##", &mut page));
    keep("docs/cli.md", &page);
}

fn describe(command: &Command, level: &str, page: &mut String) {
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n");
    let (name, about, arguments) = (name(command), about(command), arguments(command, false));
    *page += &format!("{level} {name}\n\n{about}.\n\n```text\n{usage}\n```\n\n{arguments}");
    below(command).for_each(|command| describe(command, "###", page));
}

fn below(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|command| command.get_name() != "help" && !command.is_hide_set())
}

fn name(command: &Command) -> &str {
    command.get_bin_name().unwrap()
}

fn about(command: &Command) -> String {
    command.get_about().unwrap_or_else(|| panic!("{} has no help", name(command))).to_string()
}

fn arguments(command: &Command, are_global: bool) -> String {
    let arguments = command.get_arguments().filter(|it| it.is_global_set() == are_global && it.get_id() != "help");
    let rows = arguments.map(|argument| [format!("`{argument}`"), meaning(argument)]);
    table(["Argument", "Meaning"], rows.filter(|[_, meaning]| !meaning.is_empty()))
}

fn meaning(argument: &Arg) -> String {
    let code = |words: Vec<String>| (!words.is_empty()).then(|| format!("`{}`", words.join("`, `")));
    let values = code(argument.get_possible_values().iter().map(|value| value.get_name().into()).collect());
    let default = code(argument.get_default_values().iter().map(|value| value.display().to_string()).collect());
    let takes_value = argument.get_action().takes_values();
    let sentences = [
        argument.get_help().map(|help| help.to_string().trim_end_matches('.').into()),
        values.filter(|_| takes_value).map(|values| format!("One of {values}")),
        default.filter(|_| takes_value).map(|default| format!("Default: {default}")),
        argument.get_env().map(|variable| format!("Variable: `{}`", variable.display())),
    ];
    Vec::from_iter(sentences.into_iter().flatten().map(|sentence| sentence + ".")).join(" ")
}
