"""Calls the model for a turn: each provider call is held, forwarded and committed."""

from msgspec.structs import replace

from gateway.billing.admission import admit, release_hold
from gateway.billing.call import call_for, payer_for
from gateway.core.errors import GatewayError
from gateway.history.source import PromptSource
from gateway.turn.answer import answer
from gateway.turn.client import Client
from gateway.turn.commit import Receipt, commit
from gateway.turn.error_texts import keep_words
from gateway.turn.fallback import Plan, after_call, after_refusal, plan_for
from gateway.turn.forward import forward
from gateway.turn.provider_ids import check_provider_ids, routes_at
from gateway.turn.retries import Attempt
from gateway.upstream.pools import in_order
from gateway.upstream.result import Result
from gateway.upstream.routes import Route
from gateway.worker.services import Services


async def call_model(
    services: Services,
    source: PromptSource,
    routes: list[Route],
    attempt: Attempt,
    client: Client,
) -> tuple[list[Result], Receipt | None]:
    store, config, turn = services.store, services.config, source.turn
    if len(routes) > 1:
        routes = in_order(routes, turn.caller.tenant, source.affinity)
    plan: Plan | None = plan_for(routes)
    results, receipt = list[Result](), None
    while plan and not client.gone:
        try:
            prompt = await source.fit(plan.route, plan.overflow)
            prompt, account = await check_provider_ids(store, turn, source.user, plan.route, prompt)
            if account:
                usable = routes_at(account, plan.routes, "" if results else turn.request.model)
                if plan.route.account != account:
                    plan = plan_for(usable)
                    continue
                plan = replace(plan, routes=usable)
            payer = payer_for(turn, source.user, plan.route, services.today(), config.retention)
            call = call_for(turn, plan.route, prompt, len(results), payer, source.conversation_id)
            alerts = config.budget_webhook is not None
            hold = await admit(store, call, alerts=alerts, timezone=config.billing_timezone)
        except GatewayError as refusal:
            refusal.drop_frames()
            plan = after_refusal(plan, turn.caller.tenant, refusal, results)
            continue
        try:
            await client.admitted(source, call)
        except BaseException:
            release_hold(store, call)
            raise
        if client.gone:
            release_hold(store, call)
            break
        result = await forward(
            call, hold, source.headers, client, services.metrics, can_fall_back=plan.has_fallback
        )
        client.forwarded(result)
        receipt = await commit(services, source, attempt, call, hold, result)
        client.committed(receipt.text)
        results.append(result)
        plan = after_call(plan, call, hold, result, is_final=client.started)
        if result.error and receipt.text != "pending":
            ends_reply = not (plan or client.gone)
            await keep_words(store, config.retention, call, result.error, ends_reply=ends_reply)
        if not plan:
            await answer(result, receipt, client)
    return results, receipt
