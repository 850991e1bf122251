"""Takes each line of an input file through a call's own checks, and writes it for the provider."""

import asyncio
import codecs
import dataclasses
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import IO

import msgspec
from msgspec.structs import replace

from gateway.batches.manifest import ManifestLine, Terms, terms_of
from gateway.batches.pricing import demand_in_batch, route_for_batch
from gateway.billing.admission import longest_reply, needs_of
from gateway.billing.call import Call, call_for, payer_for
from gateway.billing.limits import budgets_for
from gateway.core.batches import MOST_EMBEDDING_INPUTS, MOST_LINES, line_request_id
from gateway.core.errors import GatewayError, StoreUnavailable, invalid
from gateway.core.files import Account
from gateway.core.money.limits import Unit
from gateway.core.request import Endpoint, ModelRequest
from gateway.core.settings import History
from gateway.core.tenants import Caller
from gateway.core.text.jsonl import LineReader, LineTooLong
from gateway.core.text.jsontext import Json, encode, parse_body
from gateway.formats.reading import read_request
from gateway.formats.table import CONVERSATION_FORMATS, FORMATS
from gateway.history.source import NoHistory
from gateway.turn.prepare import prepare
from gateway.turn.provider_ids import check_ids
from gateway.upstream.batches import no_batches
from gateway.upstream.echo import ECHO
from gateway.upstream.pools import Affinity, in_order
from gateway.upstream.routes import Route
from gateway.upstream.storage import has_anthropics_files
from gateway.worker.services import Services
from gateway.worker.tokenizer import count_records

_FIELDS = ("custom_id", "method", "url", "body")
_HEADERS = ("x-user-id", "x-openwebui-user-id", "x-tags")  # the request's, which its lines share
_NO_HISTORY = History(mode="off")
_LONGEST_CUSTOM_ID = 512
_MOST_WITH_BLANKS = 4 * MOST_LINES
_MOST_TERMS = 1000
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


@dataclasses.dataclass(slots=True)
class Claim:
    """The most that some lines can use."""

    place: int  # among the batch's shares
    first_line: int
    may_be_limited: bool
    amounts: Counter[Unit] = dataclasses.field(default_factory=Counter)
    unpriced_line: int = 0


class Checker:
    def __init__(
        self,
        services: Services,
        caller: Caller,
        batch_id: str,
        endpoint: Endpoint,
        headers: Mapping[str, str],
        input_at: Account,
    ) -> None:
        self._services, self._caller, self._input_at = services, caller, input_at
        self.batch_id, self._endpoint = batch_id, endpoint
        self._headers = {name: headers[name] for name in _HEADERS if name in headers}
        self._today = services.today()
        self._numbers: dict[str, int] = {}  # by request id
        self._places: dict[bytes, int] = {}  # of the terms
        self._inputs = 0
        self.url = f"/v1/{FORMATS[endpoint].path}"
        self.first: Call | None = None
        self.lines: list[ManifestLine] = []
        self.terms: list[Terms] = []
        self.claims: dict[str, Claim] = {}  # by end user
        self.open_ended = 0  # lines that set no length for their reply

    async def check(self, chunks: AsyncIterator[bytes], out: IO[bytes]) -> None:
        """Raises the first bad line's error, with its number."""
        most_mb = self._services.config.server.max_body_mb
        reader = LineReader(int(most_mb * 2**20))
        try:
            async for chunk in chunks:
                for number, raw in reader.feed(chunk):
                    out.write(await self._numbered(number, raw))
                if reader.number > _MOST_WITH_BLANKS:
                    raise invalid("input_file_id", f"has over {_MOST_WITH_BLANKS:,} line breaks")
            for number, raw in reader.close():
                out.write(await self._numbered(number, raw))
        except LineTooLong as long:
            error = GatewayError(413, f"It is larger than {most_mb:g} MB.", "body_too_large")
            raise at_line(long.number, error) from None
        if not self.lines:
            raise invalid("input_file_id", "has no requests", "empty_file")

    async def _numbered(self, number: int, raw: bytes) -> bytes:
        await asyncio.sleep(0)
        try:
            return await self._rewritten(number, raw)
        except StoreUnavailable:
            raise
        except GatewayError as error:
            raise at_line(number, error) from None

    async def _rewritten(self, number: int, raw: bytes) -> bytes:
        line = self._read_line(raw)
        request_id = line_request_id(self.batch_id, line["custom_id"])
        if (first := self._numbers.setdefault(request_id, number)) != number:
            raise invalid("custom_id", f"is also that of line {first}", "duplicate_custom_id")
        call = await self._call(self._read_request(request_id, raw, line["body"]))
        self.first = self.first or call
        claim, allowance = await self._add_to_claim(number, call)
        place = self._place_of(terms_of(call))
        self.lines.append(ManifestLine(request_id, number, call.prompt.tokens, claim.place, place))
        return encode(line | {"url": self.url, "body": call.outgoing(allowance).body}) + b"\n"

    def _read_line(self, raw: bytes) -> Json:
        if raw.startswith(_WIDE_MARKS):
            raise invalid(
                None, "The file is in UTF-16 or UTF-32. Save it as UTF-8.", "invalid_json"
            )
        if len(self.lines) >= MOST_LINES:
            raise invalid(None, f"A batch can have {MOST_LINES:,} requests.", "too_many_requests")
        try:
            line = parse_body(raw)
        except GatewayError as error:
            error.message = error.message.replace("The body", "It").rstrip(".")
            error.message += ". Write one request on each line, with no array around them."
            raise
        for name in sorted(line.keys() - _FIELDS):
            problem = f"is not one of a line's fields, which are {', '.join(_FIELDS)}"
            raise invalid(name[:64], problem, "unknown_parameter")
        custom_id = line.get("custom_id")
        if not isinstance(custom_id, str) or not 1 <= len(custom_id) <= _LONGEST_CUSTOM_ID:
            raise invalid(
                "custom_id", f"is required, as text of 1 to {_LONGEST_CUSTOM_ID} characters"
            )
        if line.get("method") != "POST":
            raise invalid("method", "must be POST")
        if line.get("url") not in (self.url, self.url.removeprefix("/v1")):  # as Azure has it
            raise invalid("url", f"must be the batch's endpoint, {self.url}", "mismatched_endpoint")
        if not isinstance(line.get("body"), dict):
            raise invalid("body", "is required, as an object")
        return line

    def _read_request(self, request_id: str, raw: bytes, body: Json) -> ModelRequest:
        most_messages = self._services.config.server.max_messages
        request = read_request(
            self._endpoint, request_id, raw, body, self._headers, _NO_HISTORY, most_messages
        )
        if request.stream:
            raise invalid("stream", "cannot be used in a batch", "unsupported_parameter")
        if request.conversation:
            raise invalid("metadata.conversation_id", "needs history, which a batch does not use")
        if self.first and request.model != (model := self.first.route.name):
            problem = f"must be {model!r}, as in the first line. A batch has one model"
            raise invalid("model", problem, "mismatched_model")
        if self._endpoint == "embeddings":
            given = body["input"]
            self._inputs += 1 if isinstance(given, str) or isinstance(given[0], int) else len(given)
            if self._inputs > MOST_EMBEDDING_INPUTS:
                raise invalid("input", f"takes the batch past {MOST_EMBEDDING_INPUTS:,} inputs")
        return request

    async def _call(self, request: ModelRequest) -> Call:
        services, caller = self._services, self._caller
        route = self.first.route if self.first else self._route(request.model)
        turn = await prepare(services, caller, request, route)
        await count_records(turn.incoming, turn.count)
        prompt = await NoHistory(turn, 0).fit(route, None)
        values = [request.body, *(record.message for record in turn.pinned + turn.incoming)]
        files_at = await check_ids(services.store, caller, request.user, route, values)
        if files_at not in (None, route.account):
            problem = f"Its files are at {files_at}, and this batch goes to {route.account}."
            raise invalid(None, problem, "file_elsewhere")
        payer = payer_for(turn, request.user, route, self._today, services.config.retention)
        call = call_for(turn, route, prompt, 0, payer, "")
        if call.translated.stops:
            problem = "is not taken by this model, and in a batch the gateway cannot apply it"
            raise invalid("stop", problem, "unsupported_parameter")
        return replace(call, demand=demand_in_batch(call.demand, route))

    def _route(self, model: str) -> Route:
        """One member of the model's pool. A batch has no fallback, and is never translated."""
        members = [
            r for r in self._services.routes.candidates(self._caller, model) if r.name == model
        ]
        members = [route for route in members if route.is_own == members[0].is_own]
        able = [
            route
            for route in members
            if route.provider.name != ECHO and not has_anthropics_files(route.provider)
        ]
        if not able:
            raise no_batches(members[0].provider.name)
        able = [r for r in able if r.targets(self._endpoint)[0].api == self._endpoint]
        if not able:
            problem = f"is not served at {self.url} by its upstream, and a batch is not translated"
            raise invalid("model", f"{model!r} {problem}", "batches_not_supported")
        route = in_order(able, self._caller.tenant, Affinity(upstream=self._input_at.upstream))[0]
        # A call that is refused for `include` goes again without it, which a line cannot.
        unwanted = CONVERSATION_FORMATS.keys() - {self._endpoint} | {"include"}
        return route_for_batch(dataclasses.replace(route, refused=route.refused | unwanted))

    async def _add_to_claim(self, number: int, call: Call) -> tuple[Claim, int | None]:
        """Also returns the reply's length, if the gateway has to set it."""
        user, asked = call.payer.user, call.turn.request.max_output
        budgets = budgets_for(self._caller, call.payer)
        if not (claim := self.claims.get(user)):
            may_be_limited = bool(budgets) or await self._has_balance(user)
            claim = self.claims[user] = Claim(len(self.claims), number, may_be_limited)
        wanted = asked or (longest_reply(call) if self._endpoint in CONVERSATION_FORMATS else 0)
        needs, is_priced = needs_of(call, budgets, wanted, may_be_limited=claim.may_be_limited)
        claim.unpriced_line = claim.unpriced_line or (0 if is_priced else number)
        # Inputs of unknown size have to be covered too, since all the lines run at once.
        claim.amounts.update({unit: need.most(wanted) for unit, need in needs.items()})
        is_open_ended = not asked and any(need.per_token for need in needs.values())
        self.open_ended += is_open_ended
        return claim, wanted if is_open_ended and claim.may_be_limited else None

    async def _has_balance(self, user: str) -> bool:
        settings, records = self._caller.settings, self._services.store.batches
        if settings.prepaid or not user:
            return settings.prepaid
        return settings.prepaid_users or await records.has_balance(self._caller.tenant, user)

    def _place_of(self, terms: Terms) -> int:
        place = self._places.setdefault(msgspec.json.encode(terms), len(self.terms))
        if place >= _MOST_TERMS:
            problem = (
                f"A batch can have {_MOST_TERMS:,} different sets of options that affect a price."
            )
            raise invalid(None, problem)
        if place == len(self.terms):
            self.terms.append(terms)
        return place


def at_line(number: int, error: GatewayError) -> GatewayError:
    error.message, error.extra = f"Line {number}: {error.message}", error.extra | {"line": number}
    return error
