import json

from tests.clients.test_replies import sent_schema
from tests.extended.test_labels_and_bounds import GOOD, PLANNED
from tests.support import load_module


def test_a_provider_is_sent_the_bounds_that_it_takes(provider, shape):
    provider.script = [json.dumps(GOOD)]
    load_module(PLANNED).run({}, llm_client=provider.client(shape))
    (request,) = provider.requests
    sent = json.dumps(sent_schema(request))
    bounds = {key for key in ("minItems", "maxItems", "maximum", "maxLength") if key in sent}
    assert len(bounds) == (1 if shape == "anthropic" else 4)
    assert "minItems" in bounds
    assert '"maxItems":3' in request.prompt
