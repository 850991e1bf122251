"""Fills a gateway with a month of traffic and photographs every view: light, dark and phone.

python -m bench.dashboard_screenshots FOLDER
"""

import argparse
import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench.dashboard_traffic import MODELS, fill_month, services_beside
from tests.support.browser import PHONE, Dashboard, chromium
from tests.support.provider import Provider
from tests.support.servers import ADMIN_KEY, Gateway, RedisServer
from tests.support.tenant import base_config

LOOKS: dict[str, dict[str, Any]] = {
    "light": {},
    "dark": {"color_scheme": "dark"},
    "phone": {"viewport": PHONE},
}


async def fill(gateway: Gateway, provider: Provider) -> None:
    async with services_beside(gateway) as services:
        await fill_month(services, provider)


def photograph(tab: Dashboard, gateway: Gateway, prefix: Path) -> None:
    def shoot(name: str, full_page: bool = True) -> None:
        tab.page.screenshot(path=f"{prefix}-{name}.png", full_page=full_page)

    listed = gateway.admin.get("/admin/tenants/acme/conversations?limit=100").json()["data"]
    summarised = next(each["id"] for each in listed if each["summary"])
    shoot("sign-in")
    tab.sign_in(ADMIN_KEY)
    shoot("tenants")
    for view in ("spend", "conversations", "conversation", "settings"):
        tab.open(view, tenant="acme", id=summarised)
        shoot(view)
    tab.button("Issue a key").click()
    shoot("dialog", full_page=False)
    tab.open("spend", tenant="newcomer")
    shoot("empty")
    tab.button("Sign out").click()
    tab.sign_in(gateway.admin.post("/admin/tenants/storefront/keys").json()["key"])
    shoot("hidden-cost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with (
        TemporaryDirectory() as scratch,
        RedisServer(scratch) as redis,
        Provider() as provider,
        Gateway(scratch, base_config(redis.url, provider) | {"models": MODELS}) as gateway,
    ):
        asyncio.run(fill(gateway, provider))
        gateway.admin.post("/admin/tenants", json={"id": "newcomer"}).raise_for_status()
        with chromium() as browser:
            for look, options in LOOKS.items():
                with Dashboard(browser, gateway, **options) as tab:
                    photograph(tab, gateway, folder / look)
                if tab.faults:
                    raise SystemExit("\n".join(tab.faults))


if __name__ == "__main__":
    main()
