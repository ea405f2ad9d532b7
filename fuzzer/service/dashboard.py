"""The service's pages and JSON. They only read: no request starts or changes anything."""

import contextlib
import ipaddress
import socket
import threading

import flask
import msgspec
from waitress.server import create_server

from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.locks import locked
from gtefuzz.corpora.records import read_result
from gtefuzz.fuzzer.service.config import Config
from gtefuzz.fuzzer.service.history import History
from gtefuzz.fuzzer.service.keeper import Keeper
from gtefuzz.fuzzer.service.overview import overview, status
from gtefuzz.reports.pages import environment, report_page


def create_app(keeper: Keeper, trusted_hosts: list[str] | None) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config["TRUSTED_HOSTS"] = trusted_hosts

    @app.get("/")
    def page() -> str:
        return environment().get_template("dashboard.html.jinja").render(overview(keeper))

    @app.get("/api/status")
    def as_json() -> flask.Response:
        return flask.Response(msgspec.json.encode(status(keeper)), mimetype="application/json")

    @app.get("/case")
    def case() -> flask.Response:
        """From the history, which outlasts the reports."""
        for row in keeper.history.findings(flask.request.args.get("target", "")):
            if row["id"] == flask.request.args.get("id"):
                return flask.Response(row["finding"].case, mimetype="text/plain")
        return flask.abort(404)

    @app.get("/runs/<int:run>/<path:name>")
    def stored(run: int, name: str) -> flask.Response | str:
        folder = (keeper.reports / str(run)).resolve()
        if "\0" in name or not (folder / name).resolve().is_relative_to(folder):
            flask.abort(404)
        if name == "report.html" and not (folder / name).exists():  # it is written at the end
            with contextlib.suppress(InputError):
                return report_page(read_result(folder))
        kind = "text/plain" if name.endswith(".gte") else None
        return flask.send_from_directory(folder, name, mimetype=kind)

    return app


def serve(config: Config, stop: threading.Event) -> None:
    with locked(config.data, f"another gtefuzz serve is using {config.data}"):
        keeper = Keeper(config, History(config.data / "history.sqlite"))
        family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        try:
            listener = socket.create_server((config.host, config.port), family=family)
        except OSError as problem:
            where = f"host {config.host}, port {config.port}"
            raise InputError(f"cannot listen on {where}: {problem.strerror}") from None
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        # Or a web page could point a name of its own at this address, and read the dashboard.
        trusted = [host, "localhost"] if ipaddress.ip_address(address).is_loopback else None
        server = create_server(create_app(keeper, trusted), sockets=[listener])
        threading.Thread(target=server.run, daemon=True).start()
        print(f"Dashboard: http://{host}:{port}/", flush=True)
        keeper.serve(stop)
