"""A script for `mcpx run`. It prints each global, its members, and the parameters of those that are functions."""

GIVEN = {name: value for name, value in globals().items() if not name.startswith("_")}


def print_facts(name: str, value: object) -> None:
    # Imported here, so that the module is not among the globals above.
    import inspect

    print(name)
    if callable(value) and not isinstance(value, type):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            # A caller can write only the name of a parameter that takes a keyword.
            is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            print(f"{name}() {position}: {parameter.name if is_named else parameter.kind.description}")


for name, value in sorted(GIVEN.items()):
    print_facts(name, value)
    if name in ("artifact", "log", "session"):
        for member in dir(value):
            if not member.startswith("_"):
                print_facts(f"{name}.{member}", getattr(value, member))
