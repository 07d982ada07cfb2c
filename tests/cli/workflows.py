"""Sources that several of the command line's tests use."""

HELLO = 'thread Hello { context {} emit text { "Hello, " + inputs.name } }\n'

TWO = """thread Two {
  context {}
  steps {
    step first { llm "small" { "One: " + inputs.topic } }
    step second { llm "large" { "Two: " + steps.first.output } }
  }
  emit text { steps.second.output }
}
"""

TYPED = """type Order { item: string, count: int, note: string?, size: "s" | "l", tags: [string] }
thread Typed {
  inputs { item: string, count: int = 1, note: string?, size: "s" | "l" = "s", tags: [string] = [] }
  emit value {
    Order(item = inputs.item, count = inputs.count, note = inputs.note, size = inputs.size,
          tags = inputs.tags)
  }
}
"""

UNUSED_CONTEXT = 'thread Idle { context { spare = "x" } emit text { "hi" } }\n'
BROKEN = "thread Broken { context {} emit text { steps.nope.output } }\n"


def importing(path):
    return f"""import "{path}"
thread Outer {{
  steps {{ step greet {{ call Hello {{ name = inputs.name }} }} }}
  emit text {{ steps.greet.output + "!" }}
}}
"""
