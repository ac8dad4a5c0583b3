"""A history's steps and events, in words."""

import msgspec

from sagas.testing.scheduler import EPOCH


def describe_plan(plan):
    lines = [str(plan.session)] if plan.session else []
    lines += map(str, plan.program or ())
    lines += [f"input {plan.input}"] if plan.input else []
    lines += (describe_step(plan, step) for step in plan.steps)
    for name, child in plan.children.items():
        lines += [f"the child of {name}:", *describe_plan(child)]
    return [f"  {line}" for line in lines]


def describe_step(plan, step):
    declared = plan.declaration(step.id)
    parts = [f"{step.id} {declared.kind} after {list(step.after)}"]
    parts += ["reads before"] * bool(declared.before)
    for name in () if declared.child else ("do", "undo", "remedy"):
        if policy := getattr(declared, name):
            flags = [f for f in ("idempotent", "probe", "when_unknown") if getattr(policy, f)]
            times = f"timeout {policy.timeout} settle {policy.settle} key_ttl {policy.key_ttl}"
            times += f" accepts {policy.accepts}" if policy.accepts else ""
            parts.append(f"{name}({' '.join([*flags, times])})")
    return " ".join(parts)


def describe(what):
    if isinstance(what, str):
        return what
    hidden = (
        "at",
        "note",
        "output",
        "args",
        "task",
        "reason",
        "input",
        "plan",
        "by",
        "declaration",
    )
    fields = msgspec.structs.asdict(what).items()
    shown = (
        f"{name}={(value - EPOCH) / 1000 if name.endswith('_at') else msgspec.to_builtins(value)}"
        for name, value in fields
        if name not in hidden and (value or name == "landed")
    )
    return f"  journal: {what.__struct_config__.tag} {' '.join(shown)}"
