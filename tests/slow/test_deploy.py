"""The deploy files, as far as they can be checked with no container engine, Kubernetes or Slurm."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.lake import same_days
from support.web import free_port, program, serving

import chla_cloud as cc

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def strict(schema):
    """Kubernetes drops unknown keys silently, so here they are errors."""
    if isinstance(schema, dict):
        closed = (
            {"additionalProperties": False}
            if schema.get("type") == "object" and "properties" in schema
            else {}
        )
        return closed | {key: strict(value) for key, value in schema.items()}
    return schema


def test_the_dask_job_fits_the_operators_schema():
    crds = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds"
    definition = yaml.safe_load(
        distribution("dask-kubernetes").locate_file(f"{crds}/daskjob.yaml").read_text()
    )
    validator = jsonschema.Draft4Validator(
        strict(definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"])
    )
    spec = yaml.safe_load((DEPLOY / "kubernetes/daskjob.yaml").read_text())["spec"]
    validator.validate(spec)
    spec["cluster"]["spec"]["worker"]["replica"] = 1
    assert not validator.is_valid(spec)


def test_the_cron_job_fits_the_kubernetes_schema():
    command = [program("kubernetes-validate"), "--strict", DEPLOY / "kubernetes/cronjob.yaml"]
    assert (
        "passed for resource cronjob"
        in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    )


def test_workers_know_their_cores_and_runs_end():
    dask_job = yaml.safe_load((DEPLOY / "kubernetes/daskjob.yaml").read_text())["spec"]
    (worker,) = dask_job["cluster"]["spec"]["worker"]["spec"]["containers"]
    assert worker["resources"]["limits"]["cpu"] == worker["resources"]["requests"]["cpu"]
    monthly = yaml.safe_load((DEPLOY / "kubernetes/cronjob.yaml").read_text())["spec"]
    assert monthly["jobTemplate"]["spec"]["activeDeadlineSeconds"] < 28 * 86400


def test_the_dask_job_waits_for_a_late_scheduler(lake):
    lake.add("2021-01-01")
    (container,) = yaml.safe_load((DEPLOY / "kubernetes/daskjob.yaml").read_text())["spec"]["job"]["spec"][
        "containers"
    ]
    port, local = free_port(), ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    environment = os.environ | {entry["name"]: entry["value"] for entry in container["env"]}
    environment["DASK_SCHEDULER_ADDRESS"] = f"tcp://127.0.0.1:{port}"
    with serving(["chla", "map", lake.job_file()], env=environment) as job:
        time.sleep(45)  # Dask's own patience is 30 s
        with (
            serving(["dask", "scheduler", "--port", port, *local], port),
            serving(["dask", "worker", "--no-nanny", *local], env=environment),
        ):
            assert job.wait(240) == 0


def test_the_files_name_this_version_and_its_extras():
    texts = "".join(path.read_text() for path in DEPLOY.rglob("*.y*ml"))
    assert set(re.findall(r"chla-cloud:([\d.]+)", texts)) == {cc.__version__}
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.search(r"\.\.\[(.+)\]", texts)[1].split(",")) <= extras.keys()


def test_compose_accepts_its_file(tmp_path):
    if not program("docker-compose"):
        pytest.skip("docker-compose is not on the PATH")
    command = [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    done = subprocess.run(
        command, env=os.environ | {"JOB_FOLDER": str(tmp_path)}, capture_output=True, check=True
    )
    services = json.loads(done.stdout)["services"]
    assert services["run"]["command"] == ["chla", "run", "job.yaml"]
    assert not any("ports" in service for service in services.values())


def test_the_slurm_script_with_a_stand_in_for_srun(lake):
    lake.add("2021-01-01")
    srun = lake.folder / "srun"
    srun.write_text('#!/bin/sh\nshift\nexec "$@"\n')
    srun.chmod(0o755)
    path = os.pathsep.join([str(lake.folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    slurm = {
        "SLURMD_NODENAME": "127.0.0.1",
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_CPUS_PER_TASK": "1",
        "PATH": path,
    }
    with serving(["bash", DEPLOY / "slurm.sh", lake.job_file()], env=os.environ | slurm) as script:
        assert script.wait(240) == 0
    same_days(cc.open_cube(lake.folder / "out").load(), lake.mapped(output="here"))


def test_the_images_install_and_entry_commands(lake):
    """The Dockerfile's own lines, with its folders moved into a temporary one."""
    root, lines = lake.folder / "image", (ROOT / "Dockerfile").read_text().splitlines()
    python = Path(sys.base_prefix) / "bin"
    environment = os.environ | {"PATH": f"{root}/opt/chla/bin:{python}:/usr/bin:/bin"}
    for verb, _, rest in (line.partition(" ") for line in lines):
        rest = re.sub(r"(?<= )/(src|opt)", rf"{root}/\1", rest)
        if verb == "COPY":
            *sources, target = shlex.split(rest)
            Path(target + "x").parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["cp", "-r", *sources, target], cwd=ROOT, check=True)
        elif verb == "RUN" and "useradd" not in rest:
            subprocess.run(rest.replace("--no-cache-dir", "--quiet"), shell=True, env=environment, check=True)
        elif verb == "CMD":
            assert b"status" in subprocess.check_output(json.loads(rest), env=environment, cwd=root)
    assert "USER 1000" in lines
    lake.add("2021-01-01")
    subprocess.run(["chla", "run", lake.job_file()], env=environment, cwd=root, check=True)
    assert (lake.folder / "out/report.html").exists()
