"""What a request may make its provider charge for, besides one model's text at standard rates.

This one description is checked against the tenant's models, held, and priced. A body passes to its
provider whole, so fields are known here by their names, whichever format or host they belong to.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from gateway.core.errors import invalid
from gateway.core.money.amounts import count_in
from gateway.core.money.variant import STANDARD, Variant
from gateway.core.text.jsontext import Json, as_object, encode, objects_in
from gateway.core.turn import Draft

FIELDS = frozenset(
    """service_tier speed inference_geo provider models fallbacks context_window_fallbacks
    content_policy_fallbacks providerOptions preset svg tools plugins mcp_servers modalities audio
    web_search_options search_parameters multi_agent reasoning compaction context_management thread
    prediction output_format svg[model]""".split()  # noqa: SIM905
)
# Kinds of tools and plugins. Any other is the client's own, and costs its tokens.
HAS_A_FEE = re.compile(
    r"web_search|file_search|x_search|code_interpreter|code_execution|web$|file-parser"
    r"|alignment|armor|openrouter:(web_|file_search|code_interpreter|shell|bash|browser_use)"
)
RUNS_A_MODEL = re.compile(r"(openrouter:)?(advisor|subagent|fusion|image_generation)|.*-router$")
ADDS_INPUT = re.compile(r"(openrouter:)?(mcp|web[_-]fetch|video_read|programmatic_tool)|shell$")
_ALWAYS_SEARCHES = re.compile(r":online\b|-search-(preview|api)")
_OUTPUTS = {"audio": "audio_out", "image": "image_out"}
_OF_ANY_SIZE = re.compile("file|document|audio|video|upload")
_MOST_MODELS, _LONGEST_NAME = 16, 256
_USUAL_TOOL_USES = 20
_SVG_TOKENS = 16_384
_MOST_FRAMES = 16


class FurtherModel(NamedTuple):
    """One that the provider may run as well as, or instead of, the request's `model`."""

    field: str
    name: str  # empty if the provider chooses it
    speed: object = None  # if it has one of its own
    max_output: int = 0  # likewise
    image_tool: Json | None = None  # if it draws for this tool


class Demand(Struct, frozen=True):
    variant: Variant = STANDARD
    models: tuple[FurtherModel, ...] = ()
    outputs: frozenset[str] = frozenset()  # the rates of what it asks for besides text
    tool_uses: int = 0  # the most that are likely, of built-in tools that have a fee
    always_searches: bool = False  # though no count of it is reported
    is_open_ended: bool = False  # the provider adds input of its own, or reads it more than once
    frames: int = 1  # the most in each picture

    @property
    def image_model(self) -> str:
        """The one that draws for the image tool, if it is named."""
        return next((m.name for m in reversed(self.models) if m.image_tool is not None), "")


class Attachments(NamedTuple):
    """What a prompt holds that the gateway can only estimate."""

    pictures: int = 0
    has_audio: bool = False
    has_any_size: bool = False  # a file or a recording, which may fill the window


NO_ATTACHMENTS = Attachments()
_PLAIN = Demand()


def demand_of(body: Json, model: str, added_tools: Sequence[Json] = ()) -> Demand:
    """`body` and `model` are as the provider will get them."""
    searches = bool(_ALWAYS_SEARCHES.search(model))
    if not (searches or added_tools) and FIELDS.isdisjoint(body):
        return _PLAIN
    plugins = [p for p in objects_in(body.get("plugins")) if p.get("enabled") is not False]
    tools = [*objects_in(body.get("tools")), *added_tools]
    tools = [tool for tool in tools if tool.get("type", "function") != "function"]
    built_in = [(str(tool["type"]), "tools", tool) for tool in tools]
    built_in += [(str(plugin.get("id")), "plugins", plugin) for plugin in plugins]
    searches = searches or any(plugin.get("id") == "web" for plugin in plugins)
    uses = sum({k: _uses(tool, body) for k, _, tool in built_in if HAS_A_FEE.match(k)}.values())
    if searches or body.get("web_search_options") is not None or body.get("search_parameters"):
        uses = uses or 1
    # A long conversation may bring one tool in many times.
    running = {encode(entry): entry for entry in built_in if RUNS_A_MODEL.match(entry[0])}
    models = [*_stand_ins(body), *_svg_author(body, "svg")]
    models += (further for entry in running.values() for further in _run_by(*entry))
    adds_input = bool(running) or any(ADDS_INPUT.match(kind) for kind, _, _ in built_in)
    if len(models) > _MOST_MODELS:
        raise invalid(models[-1].field, f"takes the request past {_MOST_MODELS} further models")
    asked = _texts(body.get("modalities")) + ["audio"] * bool(body.get("audio"))
    return Demand(
        variant=_variant(body, tools),
        models=tuple(models),
        outputs=frozenset(_OUTPUTS[name] for name in asked if name in _OUTPUTS),
        tool_uses=uses,
        always_searches=searches,
        is_open_ended=bool(uses) or adds_input or _reads_more(body),
        frames=_MOST_FRAMES if body.get("output_format") == "gif" else 1,
    )


def tools_added_in(draft: Draft, api: str) -> list[Json]:
    """Those that the messages of a prompt bring in. No other format than its own carries one."""
    if api == "chat":
        return []
    tools = []
    for record in (*draft.pinned, *draft.records):
        if record.api != api:
            continue
        if given := record.message.get("tools"):  # a list, or an update that holds lists
            tools += [t for each in (given, *as_object(given).values()) for t in objects_in(each)]
        for part in objects_in(record.message.get("content")) if api == "messages" else ():
            if "tool" in part or "tool_changes" in part:
                changes = part, *objects_in(part.get("tool_changes"))
                tools += [as_object(as_object(c.get("tool")).get("definition")) for c in changes]
    return tools


def attachments_in(draft: Draft) -> Attachments:
    kinds = [
        kind
        for record in (*draft.pinned, *draft.records)
        if type(record.message.get("content")) is not str
        for kind in _kinds_of_parts(record.message)
    ]
    if not kinds:
        return NO_ATTACHMENTS
    return Attachments(
        pictures=sum("image" in kind or "screenshot" in kind for kind in kinds),
        has_audio=any("audio" in kind for kind in kinds),
        has_any_size=any(map(_OF_ANY_SIZE.search, set(kinds))),
    )


def _kinds_of_parts(holder: Json) -> Iterator[str]:
    for name in ("content", "output"):
        inner = holder.get(name)
        for part in [inner] if isinstance(inner, dict) else objects_in(inner):
            yield str(part.get("type"))
            yield from _kinds_of_parts(part)


def _variant(body: Json, tools: list[Json]) -> Variant:
    hosts = as_object(body.get("provider"))
    routes = _texts(hosts.get("only")) or _texts(hosts.get("order"))
    asked = {name: body.get(name) for name in ("service_tier", "speed", "inference_geo")}
    asked["route"] = routes[0] if routes else None
    asked["search_type"] = next((t["search_type"] for t in tools if "search_type" in t), None)
    return STANDARD.updated(asked)


def _stand_ins(body: Json) -> Iterator[FurtherModel]:
    """The models that the provider may turn to when the first fails or declines."""
    names = "models", "fallbacks", "context_window_fallbacks", "content_policy_fallbacks", "preset"
    lists = {name: body.get(name) for name in names}
    options = as_object(as_object(body.get("providerOptions")).get("gateway"))
    for field, given in (lists | {"providerOptions": options.get("models")}).items():
        if given and not isinstance(given, list):
            yield FurtherModel(field, "")
        for entry in given[: _MOST_MODELS + 1] if isinstance(given, list) else ():
            own = as_object(entry)
            name = _name(own.get("model", entry))
            yield FurtherModel(field, name, own.get("speed"), count_in(own, "max_tokens"))


def _run_by(kind: str, field: str, tool: Json) -> Iterator[FurtherModel]:
    options = as_object(tool.get("parameters")) or tool
    name, longest = _name(options.get("model")), count_in(options, "max_tokens")
    if kind == "image_generation":
        yield FurtherModel(field, name, image_tool=tool)
        yield from _svg_author(tool, field)
        return
    yield FurtherModel(field, "" if kind.endswith("-router") else name, "standard", longest)
    if kind.endswith("fusion"):
        panel = _texts(options.get("analysis_models"))[: _MOST_MODELS + 1] or [""]
        yield from (FurtherModel(field, _name(member)) for member in panel)
    for inner in objects_in(options.get("tools")):  # of the model that it runs
        if RUNS_A_MODEL.match(str(inner.get("type"))):
            yield from _run_by(str(inner["type"]), field, inner)


def _svg_author(options: Json, field: str) -> Iterator[FurtherModel]:
    if name := _name(as_object(options.get("svg")).get("model") or options.get("svg[model]")):
        yield FurtherModel(field, name, max_output=_SVG_TOKENS)


def _uses(tool: Json, body: Json) -> int:
    return count_in(tool, "max_uses") or count_in(body, "max_tool_calls") or _USUAL_TOOL_USES


def _reads_more(body: Json) -> bool:
    context = body.get("context_management")
    edits = objects_in(as_object(context).get("edits", context))
    return bool(
        any(body.get(name) for name in ("mcp_servers", "compaction", "prediction"))
        or any(str(edit.get("type")).startswith("compact") for edit in edits)
        or as_object(body.get("multi_agent")).get("enabled")
        or as_object(body.get("reasoning")).get("mode") == "pro"
        or as_object(body.get("thread")).get("previous_message_id")
    )


def _name(given: Any) -> str:
    return given[:_LONGEST_NAME] if isinstance(given, str) else ""


def _texts(given: Any) -> list[str]:
    return [entry for entry in given if isinstance(entry, str)] if isinstance(given, list) else []
