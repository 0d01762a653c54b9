# SPDX-License-Identifier: MIT
"""Python to be traced: robot.py MODE.  It imports little, since every import is trace too."""
import _testcapi
import _thread
import posix
import sys
import time


def light():
    for _ in range(2):
        for i in range(100):
            i &= 3


def heavy():
    for _ in range(18):
        for i in range(100):
            i &= 3


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def numbers(count):
    for i in range(count):
        yield i


def fail():
    raise ValueError


def pass_on():
    fail()


def called_back():
    pass


def in_thread():
    pass


def worker(done):
    for _ in range(500):
        in_thread()
    done.release()


def calls():
    locks = [_thread.allocate_lock() for _ in range(2)]
    for lock in locks:
        lock.acquire()
        _thread.start_new_thread(worker, (lock,))
    for _ in range(40):
        light()
        heavy()
    fib(15)
    sum(numbers(100))
    for _ in range(300):
        try:
            pass_on()
        except ValueError:
            _testcapi.pyobject_vectorcall(called_back, (), None)
    for lock in locks:
        lock.acquire()


def forever():
    while True:
        light()
        heavy()


class Robot:
    def sense(self):
        return sum(range(10))

    def replan(self):
        end = time.monotonic() + 1
        while time.monotonic() < end:
            for _ in range(1000):
                pass

    def step(self, number):
        self.sense()
        if number == 1500:
            self.replan()


def loop():
    robot = Robot()
    for number in range(2000):
        robot.step(number)
        time.sleep(0.001)


def late():
    open("/tmp/waiting", "w").close()
    while not posix.access("/tmp/go", posix.F_OK):
        time.sleep(0.1)
    loop()


def idle_greenlet(other):
    while True:
        other.switch()


def busy_greenlet(idle):
    for _ in range(20):
        idle.switch()
    for i in range(20000):
        i &= 3


def greenlets():
    import greenlet

    main = greenlet.getcurrent()
    idle = greenlet.greenlet(idle_greenlet)
    idle.switch(main)
    busy_greenlet(idle)


def nothing():
    pass


def again():
    posix.execv(sys.executable, [sys.executable, "-S", sys.argv[0], "nothing"])


def give_up():
    _testcapi.pyobject_vectorcall(posix.abort, (), None)


def crash():
    give_up()


globals()[sys.argv[1]]()
