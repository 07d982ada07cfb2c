"""Checking, before any call is paid for, that a run's clients can do what its steps ask."""

import warnings
from collections.abc import Sequence
from typing import Any

from ..errors import SetupError
from ..prices import has_price
from .adapter import Adapter, as_model_client, unwrapped
from .budget import GIVE_A_PRICE
from .calls import ModelRequest
from .client import ModelClient
from .config import Config
from .model_steps import ModelStep
from .models import address
from .routing import Router
from .site import EMIT


def fitted(config: Config, steps: Sequence[ModelStep[Any]]) -> Config:
    """The checked configuration. A mapping gets the flags of the clients that these steps use."""
    client, providers = config.client, set()
    for step in steps:
        for model in step.models(config):
            providers.add(model.provider)
            own = client.client_of(model.provider)
            if type(own) is Adapter:
                _require_method(own.inner, step)
            if not (model.settings or step.settings):
                continue
            request = ModelRequest("", messages=[] if step.sends_turns else None)
            if step.contract and step.contract.labels:
                request.options = step.contract.labels.labels
            address(request, model, step.settings, 0)
            if why := own.refusal(request):
                problem = f"{_user(step)} cannot call model {model.name!r}: {why}"
                # Release 1.0 ran a step's `max_tokens` on a plain client, without the limit.
                if model.settings or step.settings.keys() != {"max_tokens"}:
                    raise SetupError(problem)
                warnings.warn(f"max_tokens of {_user(step)} has no effect: {why}", stacklevel=1)
    if type(client) is Router:
        return config._replace(client=Router(client.clients, as_model_client, providers))
    return config


def _require_method(client: object, step: ModelStep[Any]) -> None:
    method = "agent_step" if step.sends_turns else "complete"
    if client is None:
        raise SetupError(
            f"{_user(step)} calls a model, and there is no llm_client: pass AnthropicClient(), "
            "OpenAICompatClient() or, for made-up replies, DryRunClient()"
        )
    if not callable(getattr(client, method, None)):
        lacking = type(client).__name__
        why = ": only that method can take the turns of a `history`" * step.has_history
        raise SetupError(
            f"{_user(step)} needs a client with {method}(), which {lacking} lacks{why}"
        )


def _user(step: ModelStep[Any]) -> str:
    return "the emit block" if step.name == EMIT else f"step '{step.name}'"


def require_prices(config: Config, steps: Sequence[ModelStep[Any]]) -> None:
    """Refuse to start unless every model that a step may ask has a price."""
    unknown = {
        model.id
        for step in steps
        for model in step.models(config)
        if not has_price(
            model.id, _billing_host(config.client.client_of(model.provider)), config.prices
        )
    }
    if unknown:
        names = ", ".join(map(repr, sorted(unknown)))
        raise SetupError(f"max_cost needs the price of {names}: {GIVE_A_PRICE}")


def _billing_host(client: ModelClient) -> str | None:
    given = unwrapped(client)
    return given.billing_host if isinstance(given, ModelClient) else None
