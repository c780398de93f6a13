"""A guestbook on SQLite or PostgreSQL. `app.py` serves it on $PORT; `app.py sign TEXT` adds an entry."""

import html
import os
import sqlite3
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

URL = os.environ.get("DATABASE_URL", "sqlite:///guestbook.db")


def query(sql: str, *values: str) -> list[tuple[str]]:
    if URL.startswith("sqlite:///"):
        connection = sqlite3.connect(URL.removeprefix("sqlite:///"))
    else:
        import psycopg

        connection, sql = psycopg.connect(URL), sql.replace("?", "%s")
    with closing(connection):
        connection.execute("CREATE TABLE IF NOT EXISTS entries (message TEXT NOT NULL)")
        cursor = connection.execute(sql, values)
        rows = cursor.fetchall() if cursor.description else []
        connection.commit()
        return rows


def sign(message: str) -> None:
    query("INSERT INTO entries VALUES (?)", message)


class Guestbook(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        title = html.escape(os.environ.get("RAMET_NAME", "the main checkout"))
        entries = "".join(f"<li>{html.escape(text)}</li>" for (text,) in query("SELECT message FROM entries"))
        form = '<form method="post"><input name="message" required> <button>Sign</button></form>'
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"<!doctype html><h1>Guestbook of {title}</h1>{form}<ul>{entries}</ul>".encode())

    def do_POST(self) -> None:
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        for message in form.get("message", []):
            sign(message)
        self.send_response(303)
        self.send_header("Location", "/")
        self.end_headers()


if sys.argv[1:2] == ["sign"]:
    sign(" ".join(sys.argv[2:]))
else:
    ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Guestbook).serve_forever()
