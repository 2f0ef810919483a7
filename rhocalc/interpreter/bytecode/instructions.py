"""The instruction set. An instruction is four numbers: an operation and its fields a, b and c.

Unless its line says otherwise, a field is the number of a slot, and the result goes to slot a. An
instruction that cannot give its result calls Python, which gives the result or the error.
"""

from rhocalc.native.struct import Record

WIDTH = 4

# Arithmetic, comparisons and lists, on b and c.
ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, QUOTIENT, POWER, LESSER, GREATER = range(9)
LESS, AT_MOST, EQUAL, UNEQUAL, JOIN, INDEX = range(9, 15)
# On b alone.
MOVE, NOT, FLOOR, LENGTH, SUM, PRODUCT, LEAST, GREATEST = range(15, 23)
FUNCTION = 23  # a function of floats; c is its number
RANGE = 24  # b is a tuple of start, stop and step
LEVEL = 25  # b, once it is sure to convert to a float; c is one of the next three
ANY_LEVEL, NOT_NEGATIVE, POSITIVE = range(3)
COUNTABLE = 26  # b, once it is sure to be a number of copies
CHANNEL = 27  # b, or the channel inside it if it is a bundle; c is 1 for sending and 2 for receiving
RESTRICT = 28  # a bundle of b, with the rights c as a sum of those two numbers
PYTHON = 29  # whatever Python makes of it

# Nodes. `arguments` is an offset in the array of that name, where a length is followed by slots.
BUILD = 30  # a node of kind b, from arguments c
UNPACK = 31  # c items of node b, to the slots from a on
UNPACK_INPUT = 32  # the same for input number b, leaving out its first item
INPUT = 33  # input number b
INPUTS = 34  # a list of all the inputs but the first
REST = 35  # a list of the items of node b, but for the first c
PART = 36  # item number c of b if that is a list that has one, or else Nil
SEQUENCE = 37  # b, once it is sure to be a list or a tuple
APPLY = 38  # number b of `values.methods.METHODS`, on the arguments c

# The stack. A process is left there as a node and a number of copies for each part, in written order.
MARK = 40  # the height of the stack
PUSH = 41  # the arguments c
GATHER = 42  # a node of kind b, from the stack above the mark c
EMIT = 43  # one copy of a
EMIT_BUILT = 44  # one copy of a node of kind b, from arguments c
MULTIPLY_PARTS = 45  # the copies above the mark b, by c
QUOTE = 46  # the process above the mark b, as a value
FRESH = 47  # a new name

# Control. Here a is the address to go to.
RETURN = 50
JUMP = 51
UNLESS = 52  # unless b is true
UNLESS_EQUAL = 53  # unless b equals c
UNLESS_KIND = 54  # unless the kind of b is in the bit set c
UNLESS_SIZE = 55  # unless node b has c items
UNLESS_LONGER = 56  # unless node b has c items or more
UNLESS_MATCH = 57  # unless Python finds that a pattern matches; it also binds the variables
NEXT = 58  # once list b is exhausted. Slot c counts its passes, c + 1 is the item, and c + 2 is scratch
TRY = 59  # on a fault from now on; 0 ends that
CASE = 60  # (no a) to the address that is registered for the arguments c, if there is one
REGISTER = 61  # registers address a for the arguments c

# The configuration. A cell is held in a slot as an integer.
FIND_ENTRY = 69  # slot b gets the cell of the entry at arguments c, and goes to a; or else gets its address
MAKE_DRAWN = 70  # at address b, drawn by the tuple c of an entry number and its operands
MAKE_WEIGHT = 71  # at address b, starting at c
MAKE_TRACE = 72  # at address b, with time constant c
READ_WEIGHT = 73  # the exact value of cell b
READ_CELL = 74  # the value of cell number b
MESSAGES = 75  # a list of the messages that cell number b counts
PAYLOADS = 76  # a list of their first values
DRAW = 77  # a random number, from the tuple b of its parameters; c is the distribution's number
WRITE_CELL = 78  # (no result) sets cell number a to b
WRITE_UNDEFINED = 79  # (no result) sets cell number a to NaN, if the fault was an undefined value

# Classifying a channel. These have no result.
FEED = 80  # cell number a counts its messages
COUNT_CHANNEL = 81  # a key reads its count
CAPACITY = 82  # it holds at most a messages; b says whether it drops
SPLIT = 83  # a key tells its messages apart by their values

# Claiming and pricing a redex, and binding the operands of its generated code.
CLAIM = 90  # key number a claims it, with the indices b
ASK = 91  # Python has to say which key claims it
SCALE = 92  # the rate is multiplied by a; or divided, if b is 1
FACTOR = 93  # the rate is multiplied by cell a, which events can change if b is 1. c is TIMES or RECTIFIED
STEP = (
    94  # by entry number b, on the operands at c. If it has no indices, a is where its cells start; else -1
)
CONSTANT = 95  # a cell that holds b
OCCUPANCY = 96  # the cell that counts channel b
ARRIVAL = 97  # an arrival that brings b
TOUCH = 98  # the code reads or writes cell a
WATCH = 99  # cell number a follows this reaction's events if b is 0, or else its propensity
REFINE = 100  # the lattice of cell a has to hold the number b
OPERANDS = 101  # the offset of the stack above the mark b, once it is moved to the operands
ROWS = 102  # (no result) counts the rows of c words above the mark b, and merges them into runs if a is 1
RECALL = 103  # slot b gets the operands that are remembered for arguments c, and goes to a; or else a key
REMEMBER = 104  # the operands a, and the cells touched since c, for the key b
TOUCHED = 105  # how many cells have been touched
DEFER = 106  # the negative operand that stands for the last fault


class Template(Record):
    """What a closure's first item points at, in `arguments`. The address of each arm's body follows it."""

    routine: int  # for a receipt, it lists the arms and their channels; for a scope, it is the process
    kind: int


# The kinds of template. A REMOVAL's routine pushes a word if a message is in its namespace.
LINEAR, PERSISTENT, PROCESS, REMOVAL = range(4)


class KeyCode(Record):
    """The routines of a key, or 0 where it needs none. Each takes the key's indices as its input."""

    rate: int
    costs: int
    update: int
    entry: int  # of the update in the theory's generated function, or -1
    counter: int  # the cell that counts its events
    loops: int  # whether its update has a loop
