"""Everyday tasks, each done by fixed steps in two ways: with the servers attached directly, and through mcpx.

Each way returns text that must contain the task's answers. The direct way makes the fewest calls that give them,
and lets a server filter wherever it can.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from agents import DirectAgent, ShellAgent
from workspace import git

SCHEMA = "select table_name, list(column_name) from information_schema.columns group by 1"
REVENUE = "from orders o join customers c on c.id = o.customer_id where status = 'paid' group by 1 order by 2 desc"
BY_COUNTRY = f"select country, sum(amount) {REVENUE}"
TOP_CUSTOMERS = f"select name, sum(amount) {REVENUE}, 1 limit 30"


@dataclass
class Task:
    title: str
    servers: list[str]
    answers: list[str]
    directly: Callable[[DirectAgent], str]
    through_mcpx: Callable[[ShellAgent], str]


def found(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.DOTALL)
    assert match, f"{pattern} is not in {text}"
    return match[1]


def report_directly(agent: DirectAgent) -> str:
    agent.call("db.execute_query", sql=SCHEMA)
    totals = re.findall(r'"([A-Z]{2})",\s+(\d+)', agent.call("db.execute_query", sql=BY_COUNTRY))
    report = "".join(f"{country}: {total}\n" for country, total in totals)
    agent.call("files.write_file", path=str(agent.shop / "report.md"), content=report)
    return (agent.shop / "report.md").read_text()


def report_through_mcpx(agent: ShellAgent) -> str:
    agent.search("run sql query", "write file")
    agent.call(f'db.execute_query sql="{SCHEMA}"')
    totals = re.findall(r"^([A-Z]{2})\t(\d+)", agent.call(f'db.execute_query sql="{BY_COUNTRY}"'), re.MULTILINE)
    report = "".join(f"{country}: {total}\n" for country, total in totals)
    agent.call(f"files.write_file path=\"$PWD/report.md\" content='{report}'")
    return (agent.shop / "report.md").read_text()


def customers_directly(agent: DirectAgent) -> str:
    agent.call("db.execute_query", sql=SCHEMA)
    rows = re.findall(r'"(Customer \d+)",\s+(\d+)', agent.call("db.execute_query", sql=TOP_CUSTOMERS))
    entities = [{"name": f"Top {name}", "entityType": "vip", "observations": [f"spent {sum}"]} for name, sum in rows]
    agent.call("memory.create_entities", entities=entities)
    return count_vips(agent)


def customers_through_mcpx(agent: ShellAgent) -> str:
    agent.search("run sql query", "create entities in knowledge graph")
    agent.call(f'db.execute_query sql="{SCHEMA}"')
    # A script gets the result with its wrapper, so the agent looks up its type.
    agent.run("mcpx types db.execute_query")
    agent.exec(f"""const {{ rows }} = JSON.parse((await db.execute_query({{ sql: "{TOP_CUSTOMERS}" }})).result);
const entities = rows.map(([name, sum]) => (
  {{ name: `Top ${{name}}`, entityType: "vip", observations: [`spent ${{sum}}`] }}));
return (await memory.create_entities({{ entities }})).entities.length;""")
    return count_vips(agent)


def count_vips(agent: DirectAgent | ShellAgent) -> str:
    notes = (agent.sandbox.path / "memory.jsonl").read_text()
    return f"{notes.count('vip')} stored: {notes}"


def todos_directly(agent: DirectAgent) -> str:
    paths = agent.call("files.search_files", path=str(agent.shop), pattern="src/*.py").split()
    texts = agent.call("files.read_multiple_files", paths=paths).split("\n---\n")
    return " ".join(text.split(":")[0] for text in texts if "TODO" in text)


def todos_through_mcpx(agent: ShellAgent) -> str:
    agent.search("search files by pattern", "read text file")
    return agent.exec(f"""const list = await files.search_files({{ path: "{agent.shop}", pattern: "src/*.py" }});
const paths = list.content.split("\\n");
const texts = await Promise.all(paths.map((path) => files.read_text_file({{ path }})));
return paths.filter((_, at) => texts[at].content.includes("TODO"));""")


def incident_directly(agent: DirectAgent) -> str:
    log = agent.call("files.read_text_file", path=str(agent.shop / "server.log"))
    time = found(r"T(\d\d:\d\d):00Z ERROR", log)
    return agent.call("time.convert_time", source_timezone="UTC", time=time, target_timezone="Asia/Tokyo")


def incident_through_mcpx(agent: ShellAgent) -> str:
    """The agent does not know that the log is long, so it gets the cut result first."""
    agent.search("read text file", "convert time zone")
    start = agent.call('files.read_text_file path="$PWD/server.log"')
    artifact = found(r"mcpx artifact get (\w+)", start)
    time = found(r"T(\d\d:\d\d):00Z ERROR", agent.run(f"mcpx artifact get {artifact} | grep -m 20 ERROR"))
    return agent.call(f"time.convert_time source_timezone=UTC time={time} target_timezone=Asia/Tokyo")


COMMIT_OF_TIMEOUT = r"([0-9a-f]{40})(?:(?![0-9a-f]{40}).)*lower the timeout"


def history_directly(agent: DirectAgent) -> str:
    commit = found(COMMIT_OF_TIMEOUT, agent.call("git.git_log", repo_path=str(agent.shop)))
    return agent.call("git.git_show", repo_path=str(agent.shop), revision=commit[:8])


def history_through_mcpx(agent: ShellAgent) -> str:
    agent.search("git commit log show")
    commit = found(COMMIT_OF_TIMEOUT, agent.call('git.git_log repo_path="$PWD"'))
    return agent.call(f'git.git_show repo_path="$PWD" revision={commit[:8]}')


def commit_directly(agent: DirectAgent) -> str:
    edits = [{"oldText": "retries = 3", "newText": "retries = 8"}]
    agent.call("files.edit_file", path=str(agent.shop / "settings.toml"), edits=edits)
    agent.call("git.git_add", repo_path=str(agent.shop), files=["settings.toml"])
    agent.call("git.git_commit", repo_path=str(agent.shop), message="Retry more")
    return git(agent.sandbox.path, "show")


def commit_through_mcpx(agent: ShellAgent) -> str:
    agent.search("edit file", "git add commit")
    edits = '[{"oldText": "retries = 3", "newText": "retries = 8"}]'
    agent.call(f"files.edit_file path=\"$PWD/settings.toml\" edits='{edits}'")
    agent.call('git.git_add repo_path="$PWD" files=settings.toml')
    agent.call("git.git_commit repo_path=\"$PWD\" message='Retry more'")
    return git(agent.sandbox.path, "show")


PRICE = r'cell "Product 142".*?(\d+\.50 EUR)'


def price_directly(agent: DirectAgent) -> str:
    agent.call("browser.browser_navigate", url=f"{agent.site}/prices.html")
    price = found(PRICE, agent.call("browser.browser_find", text="Product 142"))
    note = {"entityName": "Customer 7", "contents": [f"was quoted {price}"]}
    return agent.call("memory.add_observations", observations=[note])


def price_through_mcpx(agent: ShellAgent) -> str:
    agent.search("browser navigate find text on page", "add observation to entity")
    agent.call(f"browser.browser_navigate url={agent.site}/prices.html")
    price = found(PRICE, agent.call("browser.browser_find text='Product 142'"))
    note = f'{{"entityName": "Customer 7", "contents": ["was quoted {price}"]}}'
    return agent.call(f"memory.add_observations observations='[{note}]'")


def reference(label: str, snapshot: str) -> str:
    return found(rf'textbox "{label}" \[ref=(\w+)', snapshot)


def ticket_directly(agent: DirectAgent) -> str:
    agent.call("browser.browser_navigate", url=f"{agent.site}/support.html")
    page = agent.call("browser.browser_snapshot")
    agent.call("browser.browser_type", target=reference("Subject", page), text="Late parcel")
    return agent.call("browser.browser_type", target=reference("Order", page), text="4711", submit=True)


def ticket_through_mcpx(agent: ShellAgent) -> str:
    agent.search("browser navigate snapshot", "type text into element")
    agent.call(f"browser.browser_navigate url={agent.site}/support.html")
    page = agent.call("browser.browser_snapshot")
    agent.call(f"browser.browser_type target={reference('Subject', page)} text='Late parcel'")
    return agent.call(f"browser.browser_type target={reference('Order', page)} text=4711 submit=true")


def paid_total(country_index: int) -> int:
    """The answer to `BY_COUNTRY`, worked out without the database."""
    return sum(n * 37 % 991 for n in range(5000) if n % 4 != 3 and n * 7 % 300 % 3 == country_index)


ALL = [
    Task(
        "write a report of revenue by country",
        ["db", "files"],
        [f"{country}: {paid_total(index)}" for index, country in enumerate(["NO", "DE", "JP"])],
        report_directly,
        report_through_mcpx,
    ),
    Task("note the 30 best customers", ["db", "memory"], ["30 stored"], customers_directly, customers_through_mcpx),
    Task("find the TODOs in 15 files", ["files"], ["rule_4.py", "rule_11.py"], todos_directly, todos_through_mcpx),
    Task("give a log's error in Tokyo time", ["files", "time"], ["T01:00"], incident_directly, incident_through_mcpx),
    Task("find how a commit changed a setting", ["git"], ["-timeout = 30"], history_directly, history_through_mcpx),
    Task("edit a file and commit it", ["files", "git"], ["+retries = 8"], commit_directly, commit_through_mcpx),
    Task("note a price from a web page", ["browser", "memory"], ["quoted 3.50"], price_directly, price_through_mcpx),
    Task("fill in a web form", ["browser"], ["Ticket 5812", "order=4711"], ticket_directly, ticket_through_mcpx),
]
