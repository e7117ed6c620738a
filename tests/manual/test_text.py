"""The manual's links lead somewhere, its C compiles and its commands and flags exist."""

import re

import pytest

from harness import REPOSITORY, longeron
from manual.pages import PAGES, examples, prose

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# The examples are fragments, which take these for granted.
C_CONTEXT = """
#include <errno.h>
#include <longeron/archive.h>
#include <longeron/reader.h>
#include <longeron/server.h>
#include <string.h>
struct lgn_client *client;
struct lgn_subscription *subscription;
struct lgn_archive *archive;
struct lgn_recording *recording;
struct lgn_replay *replay;
struct lgn_source *source;
struct lgn_reader *reader;
const struct lgn_recorded_message *messages;
void use(const struct lgn_recorded_message *messages, int count);
int32_t ids[2];
int64_t tick, position, recording_id, timeout_ns, since_ns, until_ns;
int count;
const char *channel, *text;
void *context;
lgn_handler on_message;
"""


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))

    assert [link for link in links if is_broken(link)] == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES

    assert [page.name for page in others if f"(docs/{page.name})" not in prose(readme)] == []


@each_page
def test_commands_and_their_flags_exist(page, processes):
    unknown = []
    uses = re.findall(r"(?:^ *|`|\| )longeron ([a-z-]+)([^`#|\n]*)", page.read_text(), re.MULTILINE)
    for command in {command for command, _ in uses if not command.startswith("-")}:
        usage = processes.run(longeron(command, "--help")).stdout
        if command == "serve":  # Its help leaves the rarer settings to this generated page.
            usage += (REPOSITORY / "docs/settings.md").read_text()
        known = re.findall(r"--[\w-]+", usage)
        used = re.findall(r" (--[\w-]+)", "".join(rest for name, rest in uses if name == command))
        unknown += [(command, flag) for flag in used if flag not in [*known, "--help"]]

    assert unknown == []


@examples("c")
def test_c_example_compiles(code, processes):
    ticks = "lgn_catch_up" if "lgn_catch_up" in code else "lgn_publication"
    program = f"{C_CONTEXT}struct {ticks} *ticks;\nvoid example(void)\n{{\n{code}}}\n"
    options = ["-std=c11", "-Wall", "-Werror", "-fsyntax-only", f"-I{REPOSITORY / 'include'}"]

    processes.run(["cc", *options, "-x", "c", "-"], input=program)
