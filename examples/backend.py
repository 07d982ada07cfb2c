"""The model client that the example applications share."""

import argparse

import runtime_support as rt


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--dry-run", action="store_true", help="make replies up, offline")
    arguments.add_argument("--base-url", help="an OpenAI-compatible endpoint, instead of Anthropic")
    return arguments


def client(arguments: argparse.Namespace) -> rt.ModelClient:
    if arguments.dry_run:
        return rt.DryRunClient()
    if arguments.base_url:
        return rt.OpenAICompatClient(base_url=arguments.base_url)
    return rt.AnthropicClient()
