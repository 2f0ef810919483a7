import heapq
import random
from array import array

from rhocalc.engine.kernels.machine import Machine
from rhocalc.engine.kernels.timers import schedule, unschedule


def test_timers_leave_by_time_and_then_by_the_order_of_scheduling():
    m, expected, draws = Machine(), [], random.Random(1)
    m.timer = array("d", bytes(8 * 4 * 5000))
    for n in range(5000):
        if expected and draws.random() < (0.3 if n % 1000 < 400 else 0.7):
            assert tuple(m.timer[:3]) == heapq.heappop(expected)
            unschedule(m)
        else:
            heapq.heappush(expected, timer := (draws.randrange(20), m.sequence, n))
            schedule(m, timer[0], n)
        assert m.timers == len(expected)
