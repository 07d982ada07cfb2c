"""Workflow IR: a program as canonical JSON, whose SHA-256 is its fingerprint."""

import codecs
import hashlib
import json
from dataclasses import dataclass, field

from runtime_support.limits import MAX_IR_BYTES

from ..check import facts_of
from ..identity_cache import IdentityCache
from ..source import Diagnostic, IRCompileError, decode
from ..syntax import nodes as n
from . import v1, v2
from .reading import read_document

__all__ = [
    "WorkflowIR",
    "canonical_ir_bytes",
    "compile_program",
    "declarations_name",
    "fingerprint_of",
    "load_ir_bytes",
    "program_from_ir",
    "workflow_fingerprint",
]

_fingerprints: IdentityCache[str] = IdentityCache()


@dataclass(frozen=True, slots=True)
class WorkflowIR:
    """A validated canonical document. `compile_program` and `load_ir_bytes` make one."""

    name: str
    ir_version: str
    language_version: str
    canonical: bytes = field(repr=False)
    program: n.Program = field(compare=False, repr=False)


def compile_program(program: n.Program) -> WorkflowIR:
    workflow = _encode(program)
    _limit_size(workflow.canonical)
    return workflow


def canonical_ir_bytes(workflow: WorkflowIR) -> bytes:
    return workflow.canonical


def workflow_fingerprint(workflow: WorkflowIR) -> str:
    return hashlib.sha256(workflow.canonical).hexdigest()


def fingerprint_of(program: n.Program) -> str:
    return _fingerprints.get(program) or workflow_fingerprint(_encode(program))


def declarations_name(program: n.Program) -> str:
    """The name of a file with no thread. Like a thread's, it does not depend on the file's path."""
    text = json.dumps(v2.to_object(program), sort_keys=True)
    return f"declarations_{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def program_from_ir(workflow: WorkflowIR) -> n.Program:
    return workflow.program


def load_ir_bytes(payload: bytes) -> WorkflowIR:
    """Reads and checks a document, which need not be canonical, or raises `IRCompileError`."""
    if not isinstance(payload, bytes | bytearray):
        message = f"Workflow IR must be bytes, not {type(payload).__name__}"
        raise IRCompileError([Diagnostic("error", message, hint="pass its JSON as UTF-8")])
    _limit_size(payload)
    root = read_document(decode(payload.removeprefix(codecs.BOM_UTF8), None, IRCompileError))
    version = root["ir_version"].choice([v1.IR_VERSION, v2.IR_VERSION])
    return compile_program(v1.decode(root) if version == v1.IR_VERSION else v2.decode(root))


def _encode(program: n.Program) -> WorkflowIR:
    facts_of(program)
    document = v2.encode(program)
    document = v1.from_v2(document, program) or document
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    versions = str(document["ir_version"]), str(document["language_version"])
    workflow = WorkflowIR(program.name, *versions, text.encode(), program)
    _fingerprints.put(program, workflow_fingerprint(workflow))
    return workflow


def _limit_size(document: bytes) -> None:
    if len(document) > MAX_IR_BYTES:
        message = f"the Workflow IR is larger than the limit of {MAX_IR_BYTES // 2**20} MiB"
        hint = "make the workflow and its imports smaller; long text can be an input"
        raise IRCompileError([Diagnostic("error", message, hint=hint)])
