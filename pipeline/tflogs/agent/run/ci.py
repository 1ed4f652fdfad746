"""Names the CI job in which a run happens, from its variables."""

import re
import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tflogs.agent.repository import origin_url


class CiSystem(NamedTuple):
    """How a CI system tells a job about itself."""

    variable: str  # set only in that system
    # For each column of `runs`, a list of templates. The first whose variables are all set is used.
    columns: Mapping[str, Sequence[str]]
    first_attempt: int = 1


# Only these variables are read: others, such as GitLab's CI_REPOSITORY_URL, hold tokens.
SYSTEMS = {
    "github_actions": CiSystem(
        "GITHUB_ACTIONS",
        {
            "repository": ["$GITHUB_REPOSITORY"],
            "commit": ["$GITHUB_SHA"],
            "branch": ["$GITHUB_HEAD_REF", "$GITHUB_REF_NAME"],
            "pipeline": ["$GITHUB_RUN_ID"],
            "job": ["$GITHUB_JOB"],
            "attempt": ["$GITHUB_RUN_ATTEMPT"],
            "job_url": [
                "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/attempts/$GITHUB_RUN_ATTEMPT",
                "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID",
            ],
            "runner": ["$RUNNER_NAME"],
        },
    ),
    "gitlab": CiSystem(
        "GITLAB_CI",
        {
            "repository": ["$CI_PROJECT_PATH"],
            "commit": ["$CI_COMMIT_SHA"],
            "branch": ["$CI_COMMIT_REF_NAME"],
            "pipeline": ["$CI_PIPELINE_ID"],
            "job": ["$CI_JOB_NAME"],
            "attempt": ["$CI_JOB_RETRY_COUNT"],
            "job_url": ["$CI_JOB_URL"],
            "runner": ["$CI_RUNNER_DESCRIPTION", "$CI_RUNNER_ID"],
        },
        first_attempt=0,
    ),
    "azure_pipelines": CiSystem(
        "TF_BUILD",
        {
            "repository": ["$BUILD_REPOSITORY_URI", "$BUILD_REPOSITORY_NAME"],
            "commit": ["$SYSTEM_PULLREQUEST_SOURCECOMMITID", "$BUILD_SOURCEVERSION"],
            "branch": ["$SYSTEM_PULLREQUEST_SOURCEBRANCH", "$BUILD_SOURCEBRANCH"],
            "pipeline": ["$BUILD_BUILDID"],
            "job": ["$SYSTEM_JOBDISPLAYNAME"],
            "attempt": ["$SYSTEM_JOBATTEMPT"],
            "job_url": [
                "$SYSTEM_TEAMFOUNDATIONSERVERURI$SYSTEM_TEAMPROJECTID/_build/results"
                "?buildId=$BUILD_BUILDID&view=logs&j=$SYSTEM_JOBID"
            ],
            "runner": ["$AGENT_NAME"],
        },
    ),
    "circleci": CiSystem(
        "CIRCLECI",
        {
            "repository": ["$CIRCLE_REPOSITORY_URL", "$CIRCLE_PROJECT_USERNAME/$CIRCLE_PROJECT_REPONAME"],
            "commit": ["$CIRCLE_SHA1"],
            "branch": ["$CIRCLE_BRANCH"],
            "pipeline": ["$CIRCLE_WORKFLOW_ID"],
            "job": ["$CIRCLE_JOB"],
            "job_url": ["$CIRCLE_BUILD_URL"],
        },
    ),
    "buildkite": CiSystem(
        "BUILDKITE",
        {
            "repository": ["$BUILDKITE_REPO"],
            "commit": ["$BUILDKITE_COMMIT"],
            "branch": ["$BUILDKITE_BRANCH"],
            "pipeline": ["$BUILDKITE_BUILD_ID"],
            "job": ["$BUILDKITE_LABEL", "$BUILDKITE_JOB_ID"],
            "attempt": ["$BUILDKITE_RETRY_COUNT"],
            "job_url": ["$BUILDKITE_BUILD_URL#$BUILDKITE_JOB_ID", "$BUILDKITE_BUILD_URL"],
            "runner": ["$BUILDKITE_AGENT_NAME"],
        },
        first_attempt=0,
    ),
    "bitbucket": CiSystem(
        "BITBUCKET_BUILD_NUMBER",
        {
            "repository": ["$BITBUCKET_REPO_FULL_NAME"],
            "commit": ["$BITBUCKET_COMMIT"],
            "branch": ["$BITBUCKET_BRANCH"],
            "pipeline": ["$BITBUCKET_BUILD_NUMBER"],
            "job_url": ["https://bitbucket.org/$BITBUCKET_REPO_FULL_NAME/pipelines/results/$BITBUCKET_BUILD_NUMBER"],
        },
    ),
    "atlantis": CiSystem(
        "ATLANTIS_TERRAFORM_VERSION",
        {
            "repository": ["$BASE_REPO_OWNER/$BASE_REPO_NAME"],
            "commit": ["$HEAD_COMMIT"],
            "branch": ["$HEAD_BRANCH_NAME"],
            "pipeline": ["$PULL_NUM"],
            "job": ["$PROJECT_NAME", "$REPO_REL_DIR"],
            "job_url": ["$PULL_URL"],
        },
    ),
    "jenkins": CiSystem(
        "JENKINS_URL",
        {
            "repository": ["$GIT_URL"],
            "commit": ["$GIT_COMMIT"],
            "branch": ["$BRANCH_NAME", "$GIT_BRANCH"],
            "pipeline": ["$BUILD_TAG", "$JOB_NAME#$BUILD_NUMBER"],
            "job": ["$STAGE_NAME", "$JOB_NAME"],
            "job_url": ["$BUILD_URL"],
            "runner": ["$NODE_NAME"],
        },
    ),
}

# All of a clone URL but the repository's path. That drops any credentials too.
_AROUND_PATH = re.compile(r"^(?:\w+://(?:[^/]*@)?[^/]+/|[^/@]+@[^/:]+:/?)|(?:\.git)?/?$|/_git(?=/)")


def job_identity(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the labels that name the CI job, or none outside a known CI system."""
    known = {name: value for name, value in environment.items() if value}
    name, system = next(((name, system) for name, system in SYSTEMS.items() if system.variable in known), ("", None))
    if system is None:
        return {}
    identity = {"ci_system": name}
    for column, templates in system.columns.items():
        usable = (one for one in map(string.Template, templates) if known.keys() >= set(one.get_identifiers()))
        if template := next(usable, None):
            identity[column] = template.substitute(known)
    if "repository" in identity:
        identity["repository"] = _AROUND_PATH.sub("", identity["repository"])
    if "branch" in identity:
        identity["branch"] = identity["branch"].removeprefix("refs/heads/").removeprefix("origin/")
    if identity.get("attempt", "").isdecimal():
        identity["attempt"] = str(int(identity["attempt"]) - system.first_attempt + 1)
    return identity


def identity_with_origin(environment: Mapping[str, str]) -> dict[str, str]:
    """Is `job_identity`, with the repository of the checkout's origin if no CI system names one.

    Without that, the stacks of all repositories that have a folder of one name would be taken for one.
    """
    identity = job_identity(environment)
    if "repository" not in identity and (origin := origin_of(Path())):
        identity["repository"] = origin
    return identity


def origin_of(folder: Path) -> str | None:
    """Returns the name of the repository from which a folder's checkout was cloned, if that is on a server."""
    url = origin_url(folder)
    if url and _AROUND_PATH.match(url) and re.fullmatch(r"[\w./~%-]+", path := _AROUND_PATH.sub("", url)):
        return path
    return None
