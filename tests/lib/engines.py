"""An object store on loopback, and the two engines that run the SQL of deploy/fleet.

Each program gets an environment of its own, in which it has nowhere else to call.
"""

import contextlib
import json
import os
import socket
import subprocess

from guest.harness.image import CACHE, cached
from lib.conda import INSTALL_TIMEOUT_S, conda_program
from lib.paths import SOURCE
from lib.process import TIMEOUT_S, run, wait_for

SQL = SOURCE / "deploy/fleet"
QUERIES = ["worst-services", "culprits", "regressions", "same-second", "trace"]
KEY, SECRET, BUCKET = "tracedd", "only-for-tests", "fleet"
CHDB = "chdb@3.4.0"
ENVIRONMENT = {"PATH": os.environ["PATH"], "TZ": "UTC", "AWS_EC2_METADATA_DISABLED": "true"}

# For each line of [statement, parameters], it prints one of {rows} or {error}.
CHDB_LOOP = """
const session = new (require("chdb").Session)(process.argv[1]);
require("readline").createInterface({input: process.stdin}).on("line", line => {
    try {
        console.log(JSON.stringify({rows: session.queryBind(...JSON.parse(line), "JSONEachRow")}));
    } catch (error) {
        console.log(JSON.stringify({error: error.message}));
    }
}).on("close", () => session.close());
"""


def query_text(name, row_id=""):
    return (SQL / f"queries/{name}.sql").read_text().replace("'ROW_ID'", f"'{row_id}'")


class Store:
    """MinIO, with one bucket. It keeps its port and its objects from stop() to start()."""

    def __init__(self, folder):
        self.folder, self.process = folder, None
        (folder / "data" / BUCKET).mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.endpoint = f"127.0.0.1:{self.port}"
        (folder / "rclone.conf").write_text(
            f"[store]\ntype = s3\nprovider = Minio\nenv_auth = false\nregion = us-east-1\n"
            f"endpoint = http://{self.endpoint}\naccess_key_id = {KEY}\n"
            f"secret_access_key = {SECRET}\n[traces]\ntype = alias\nremote = store:{BUCKET}\n")
        self.environment = ENVIRONMENT | {"HOME": str(folder),
                                          "RCLONE_CONFIG": str(folder / "rclone.conf")}

    def start(self):
        settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off",
                    "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        self.process = subprocess.Popen(
            [conda_program("minio-server", "minio"), "server", "--quiet", "--address",
             self.endpoint, self.folder / "data"], env=self.environment | settings)
        wait_for(self._answers, "the store", interval=0.5)

    def _answers(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return (probe.connect_ex(("127.0.0.1", self.port)) == 0
                    and self.rclone("mkdir", "traces:", check=False).returncode == 0)

    def stop(self):
        if self.process:
            with self.process as process:
                process.terminate()
        self.process = None

    def rclone(self, *arguments, **options):
        return run("rclone", *arguments, env=self.environment, **options)


class DuckDB:
    """It reads a copy of the store. Its extension for S3 would have to be downloaded."""

    def __init__(self, folder, database=":memory:"):
        self.argv = [conda_program("duckdb-cli", "duckdb"), "-no-init", "-bail", "-jsonlines",
                     "-cmd", "SET autoinstall_known_extensions = false", database]
        self.environment = ENVIRONMENT | {"TRACEDD_STORE": str(folder), "HOME": str(folder)}

    def query(self, text, views=("stalls", "usage"), timeout=TIMEOUT_S):
        text = "".join((SQL / f"duckdb/{name}.sql").read_text() for name in views) + text
        return run(*self.argv, input=text, env=self.environment, timeout=timeout).json_lines()


class ClickHouse(contextlib.AbstractContextManager):
    """Its engine, in a process of Node.js, with the tables made."""

    def __init__(self, folder, store):
        modules = cached(CACHE / CHDB, lambda into: run(
            "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund",
            "--no-update-notifier", "--prefix", into, CHDB, timeout=INSTALL_TIMEOUT_S))
        self.process = subprocess.Popen(
            ["node", "-e", CHDB_LOOP, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            text=True, env=ENVIRONMENT | {"NODE_PATH": str(modules / "node_modules")})
        self.query("SET output_format_json_quote_64bit_integers = 0")
        self.query(f"CREATE NAMED COLLECTION IF NOT EXISTS tracedd_store AS "
                   f"url = 'http://{store.endpoint}/{BUCKET}/', access_key_id = '{KEY}', "
                   f"secret_access_key = '{SECRET}', use_environment_credentials = 0")
        self.run_file("tables")

    def __exit__(self, *_):
        with self.process:
            self.process.stdin.close()

    def query(self, text, **parameters):
        print(json.dumps([text, parameters]), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        assert "error" not in answer, f"{answer['error']}\n{text}"
        return [json.loads(line) for line in answer["rows"].split("\n") if line]

    def run_file(self, name, **parameters):
        for statement in (SQL / f"clickhouse/{name}.sql").read_text().split(";\n")[:-1]:
            self.query(statement, **parameters)

    def load(self, dates="*"):
        self.run_file("load", dates=dates)
