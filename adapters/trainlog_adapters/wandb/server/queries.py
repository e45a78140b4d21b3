"""Pieces of the GraphQL operations. All their fields also occur in the operations of W&B's own client."""

PAGING = "pageInfo { endCursor hasNextPage }"


def page_of(selection: str) -> str:
    return f"{{ edges {{ node {{ {selection} }} }} {PAGING} }}"


def about_project(operation: str, selection: str, parameters: str = "") -> str:
    return f"""query {operation}($entity: String!, $project: String!, {parameters}) {{
        project(name: $project, entityName: $entity) {{ {selection} }} }}"""


def about_run(operation: str, selection: str, parameters: str = "", run: str = "name") -> str:
    return about_project(operation, f"run(name: ${run}) {{ {selection} }}", f"${run}: String!, {parameters}")


def about_runs(operation: str, selection: str) -> str:
    runs = f"runs(filters: $filters, after: $cursor, first: $perPage, order: $order) {page_of(selection)}"
    parameters = "$filters: JSONString, $cursor: String, $perPage: Int, $order: String"
    return about_project(operation, f"runCount(filters: $filters) {runs}", parameters)
