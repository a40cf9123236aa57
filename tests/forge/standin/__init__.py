"""A local GitHub, for what Gitea does differently. `description.py` holds it to what GitHub publishes."""

from tests.forge.standin import actions as actions
from tests.forge.standin import feedback as feedback
from tests.forge.standin import rulesets as rulesets
