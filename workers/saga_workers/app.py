"""What `celery -A saga_workers.app` and `sagas -A saga_workers.app:shop` load."""

import os

from saga_workers.settings import Settings
from saga_workers.shop import Shop

_wired = Shop(Settings.from_env(os.environ))
app = _wired.app
shop = _wired.engine
order = _wired.order
order_unkeyed = _wired.order_unkeyed
fulfilment = _wired.fulfilment
