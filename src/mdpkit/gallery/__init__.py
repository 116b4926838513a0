"""Well-known models, each a function of its parameters. On the command line: gallery:gambler:heads=0.25,goal=50.

Examples with a number are from Sutton and Barto, "Reinforcement Learning: An Introduction", second edition.

>>> import mdpkit as mk
>>> round(mk.solve(mk.gallery.gambler(heads=0.4), mk.Total()).value(50), 6)
0.4
"""

from mdpkit.gallery.catalogue import MODELS as MODELS
from mdpkit.gallery.catalogue import OBJECTIVES as OBJECTIVES
from mdpkit.gallery.catalogue import load as load
from mdpkit.gallery.models import car_rental as car_rental
from mdpkit.gallery.models import chain as chain
from mdpkit.gallery.models import forest as forest
from mdpkit.gallery.models import gambler as gambler
from mdpkit.gallery.models import gridworld_4x4 as gridworld_4x4
from mdpkit.gallery.models import gridworld_5x5 as gridworld_5x5
from mdpkit.gallery.models import inventory as inventory
from mdpkit.gallery.models import machine_replacement as machine_replacement
from mdpkit.gallery.models import recycling_robot as recycling_robot
from mdpkit.gallery.models import thermostat as thermostat
