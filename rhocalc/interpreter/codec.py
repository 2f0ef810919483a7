"""Turns terms into words of the heap, and words into terms."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

from rhocalc.calculus import terms
from rhocalc.calculus.collections import Collection, Map, Set, ordered
from rhocalc.calculus.graphs import Graph
from rhocalc.calculus.processes import After, Bundle, New, Par, Send, parallel, written
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.recursion import Call
from rhocalc.calculus.terms import Compound, Name, Pattern, Term, is_closed, minted, subterms
from rhocalc.calculus.values import Tuple
from rhocalc.errors import RhoError
from rhocalc.interpreter.bytecode.expressions import substituted
from rhocalc.interpreter.bytecode.theories import TheoryCompiler
from rhocalc.interpreter.graph_tables import fits_in_heap, graph_tables
from rhocalc.interpreter.state import State
from rhocalc.interpreter.values import heap, maps
from rhocalc.interpreter.values.arithmetic import boxed, to_float
from rhocalc.interpreter.values.heap import CANONICAL, ITEMS, LARGEST_INTEGER

_UNWORKABLE = Name("nothing")  # what the node NOTHING stands for


class Codec:
    """It also keeps the terms that the heap refers to by number, and loads new code into the state."""

    def __init__(self, state: State, compiler: TheoryCompiler) -> None:
        self.state = state
        self.compiler = compiler
        self._terms: list[Term] = []  # by number; `state.objects` has the node of each
        self._numbers: dict[Term, int] = {}  # of the terms whose nodes are canonical
        self._unused: list[int] = []
        self._prune_at = 1000
        state.code, state.arguments = compiler.code, compiler.arguments
        first = [self.encode(term) for term in (_UNWORKABLE, terms.FALSE, terms.TRUE)]
        first.append(self.node(heap.PAR | CANONICAL, []))
        assert first == [heap.NOTHING, heap.FALSE, heap.TRUE, heap.NIL]

    def own(self) -> None:
        """Stop sharing anything with the codec that this one is a shallow copy of."""
        self.compiler = self.compiler.copy()
        self._terms, self._numbers, self._unused = self._terms[:], self._numbers.copy(), self._unused[:]
        self.state.code, self.state.arguments = self.compiler.code, self.compiler.arguments

    def load(self) -> None:
        """Finish the code that the compiler has begun, and give the state its slots and constants."""
        s, compiler = self.state, self.compiler
        compiler.finish()
        while compiler.unloaded:
            unloaded, compiler.unloaded = compiler.unloaded, []
            words = [(slot, self._encode(term)) for slot, term in unloaded]
            compiler.finish()
            s.slots.frombytes(bytes(8 * (compiler.slot_count - len(s.slots))))
            for slot, word in words:
                s.slots[slot] = word
            s.constants.extend([slot for slot, word in words if word & 1])
        s.slots.frombytes(bytes(8 * (compiler.slot_count - len(s.slots))))

    def encode(self, term: Term) -> int:
        """The word of a closed term. It stays right until the kernel next sweeps the heap."""
        known = len(self.compiler.arguments)
        word = self._encode(term)
        if len(self.compiler.arguments) > known:
            self.load()
        return word

    def _encode(self, term: Term) -> int:
        match term:
            case int() if abs(term) <= LARGEST_INTEGER:
                return term << 1
            case float():
                return boxed(self.state, heap.FLOAT, term)
            case Fraction() if max(abs(term.numerator), term.denominator) <= LARGEST_INTEGER:
                return self.node(heap.RATIO, [term.numerator << 1, term.denominator << 1])
            case str():
                return self.node(heap.STRING, [ord(letter) << 1 for letter in term])
            case tuple():
                return heap.measure_list(self.state, self._compound(heap.LIST, term))
            case Tuple():
                return self._compound(heap.TUPLE, term.items)
            case Send():
                kind = heap.PERSISTENT_SEND if term.persistent else heap.SEND
                return self._compound(kind, (term.channel, *term.values))
            case After() if is_closed(term):
                return self._compound(heap.AFTER, (term.delay, term.body))
            case Bundle():
                return self._compound(heap.BUNDLE, (term.body, term.may_send + 2 * term.may_receive))
            case Par():
                parts = tuple([item for occurrence in written(term) for item in occurrence])
                return self._compound(heap.PAR, parts) if parts else heap.NIL
            case Receipt():
                return self.node(heap.RECEIPT, [self.compiler.closed_template(term) << 1])
            case Compound() if isinstance(term, New | Pattern) or not is_closed(term):
                return self.node(heap.SCOPE, [self.compiler.closed_template(term) << 1])
            case Collection():
                return self._tree(term)
            case Compound():
                return self._foreign(term, 0)
        return self._unique(term)

    def _compound(self, kind: int, items: tuple[Term, ...]) -> int:
        small = LARGEST_INTEGER
        return self.node(
            kind, [x << 1 if type(x) is int and abs(x) <= small else self._encode(x) for x in items]
        )

    def node(self, kind: int, words: list[int]) -> int:
        return heap.written_node(self.state, kind, words)

    def _tree(self, collection: Collection) -> int:
        s, is_map = self.state, type(collection) is Map
        branches = [
            maps.new_branch(s, self._encode(key), self._encode(value) if is_map else 0)
            for key, value in collection.entries.items()
        ]
        start = s.stack_size
        for branch in sorted(branches, key=lambda branch: maps.rank(heap.item(s, branch, maps.TWIN))):
            heap.push(s, branch)
        return maps.link_branches(s, heap.MAP if is_map else heap.SET, start)

    def _known(self, term: Term) -> int:
        number = self._numbers.get(term)
        return 0 if number is None else int(self.state.objects[number])

    def _unique(self, term: Term) -> int:
        if node := self._known(term):
            return node
        if type(term) is Name and term.minted:
            node = self.node(heap.NAME | CANONICAL, [int(term.text.removeprefix("fresh_")) << 1])
            self._numbers[term] = self._number(term, node)
            return node
        node = self._foreign(term, CANONICAL)
        self._numbers[term] = heap.item(self.state, node, 0) >> 1
        return node

    def _foreign(self, term: Term, flag: int) -> int:
        # A weight lives as long as the names that index it, so the node has to show which it holds.
        inner = subterms(term) if self.compiler.tables and isinstance(term, Compound) else ()
        names = [self._unique(part) for part in inner if type(part) is Name and part.minted]
        if isinstance(term, Graph) and fits_in_heap(term):
            rest = [heap.GRAPH << 1, *graph_tables(self.state, term, self._encode, self.compiler.uses("pre"))]
        else:
            rest = [_role(term) << 1, *names]
        node = self.node(heap.FOREIGN | flag, [0, *rest])
        heap.set_item(self.state, node, 0, self._number(term, node) << 1)
        return node

    def _number(self, term: Term, node: int) -> int:
        objects = self.state.objects
        if not self._unused and len(objects) >= self._prune_at:
            self._unused = [number for number, word in enumerate(objects) if not word]
            self._numbers = {known: number for known, number in self._numbers.items() if objects[number]}
            self._prune_at = 1000 + 2 * (len(objects) - len(self._unused))
        if not self._unused:
            self._unused.append(len(objects))
            objects.append(0)
            self._terms.append(term)
        number = self._unused.pop()
        objects[number], self._terms[number] = node, term
        return number

    def normalised(self, node: int) -> int:
        """For an opaque node, a congruent one that is canonical or is not opaque."""
        term = self.decode(node)
        kind = heap.kind_of(self.state, node)
        if kind == heap.SCOPE and not isinstance(term, New):
            return self.encode(term)
        if not self._known(term):
            self.state.heap[node >> 1] |= CANONICAL
            self._numbers[term] = self._number(term, node)
        return self._known(term)

    def decode(self, word: int, is_guarded: bool = False) -> Term:
        """The term of a word. A use of a recursive def stays folded under a receipt or a delay."""
        if not word & 1:
            return word >> 1
        if heap.kind_of(self.state, word) == heap.FOREIGN:
            return self._terms[heap.item(self.state, word, 0) >> 1]
        done: dict[tuple[int, bool], Term] = {}
        pending = [(word, is_guarded)]
        while pending:  # with no recursion, since a run can nest values very deeply
            node, guarded = pending[-1]
            kind = self.state.heap[node >> 1] & heap.KIND_BITS
            words = self._parts(node, kind)
            inner = kind in (heap.RECEIPT, heap.SCOPE, heap.AFTER) or (guarded and kind == heap.PAR)
            if missing := [(part, inner) for part in words if part & 1 and (part, inner) not in done]:
                pending += missing
            elif pending.pop() not in done:
                parts = tuple([done[part, inner] if part & 1 else part >> 1 for part in words])
                done[node, guarded] = term = self._assembled(node, kind, parts, guarded)
                if type(term) is Send:
                    hash(term)  # it is kept, so hashing what holds this term will not recurse
        return done[word, is_guarded]

    def decode_as[T: Term](self, kind: type[T], word: int) -> T:
        term = self.decode(word)
        assert isinstance(term, kind)
        return term

    def closure(self, node: int) -> tuple[int, tuple[Term, ...]]:
        """A closure's template, and the values that it has captured."""
        template, *captured = self.items(node)
        return template >> 1, tuple([self.decode(word, is_guarded=True) for word in captured])

    def reopened(self, template: int, captured: tuple[Term, ...], receipt: Term) -> int:
        """The node of a closure, or 0 if it is not that receipt in this model."""
        source, variables = self.compiler.closures.get(template, (None, ()))
        if type(source) is not Receipt or len(variables) != len(captured):
            return 0
        with suppress(RhoError):
            if substituted(source, variables, *captured) == receipt:
                return self.node(heap.RECEIPT, [template << 1, *map(self.encode, captured)])
        return 0

    def items(self, node: int) -> array[int]:
        first = (node >> 1) + ITEMS
        words: array[int] = self.state.heap[first : first + heap.size_of(self.state, node)]
        return words

    def _parts(self, node: int, kind: int) -> Sequence[int]:
        """The words that a node's term is put together from. A tree's are its keys and values in turn."""
        if kind == heap.FOREIGN:
            return [heap.item(self.state, node, 0)]
        if kind != heap.MAP and kind != heap.SET:
            return self.items(node)
        words: list[int] = []
        branches = [heap.item(self.state, node, maps.ROOT)]
        for branch in branches:
            if branch:
                left, right, _, key, value, _ = self.items(branch)
                words += key, value
                branches += left, right
        return words

    def _assembled(self, node: int, kind: int, parts: tuple[Any, ...], is_guarded: bool) -> Term:
        match kind:
            case heap.FOREIGN:
                return self._terms[int(parts[0])]
            case heap.NAME:
                return self._name(node, parts[0])
            case heap.FLOAT:
                return to_float(self.state, node)
            case heap.STRING:
                return "".join(map(chr, parts))
            case heap.RECEIPT | heap.SCOPE:
                term, variables = self.compiler.closures[parts[0]]
                if type(term) is Call and is_guarded:
                    return Call(term.definition, parts[1:])
                return substituted(term, variables, *parts[1:])
            case heap.RATIO:
                return Fraction(*parts)
            case heap.MAP:  # the tree's own order depends on addresses, which no path may do
                entries = dict(zip(parts[::2], parts[1::2], strict=True))
                return Map({key: entries[key] for key in ordered(entries)})
            case heap.SET:
                return Set(ordered(parts[::2]))
            case heap.TUPLE:
                return Tuple(parts)
            case heap.SEND | heap.PERSISTENT_SEND:
                return Send(parts[0], parts[1:], kind == heap.PERSISTENT_SEND)
            case heap.AFTER:
                return After(parts[0], parts[1])
            case heap.BUNDLE:
                return Bundle(parts[0], bool(parts[1] & 1), bool(parts[1] & 2))
            case heap.PAR:
                return parallel(zip(parts[::2], parts[1::2], strict=True))
        return parts

    def _name(self, node: int, serial: int) -> Name:
        """Python may hand a name back, and must then find the same node."""
        name = minted(serial)
        if not self._known(name):
            self.state.host.own()
            self._numbers[name] = self._number(name, node)
        return name


def _role(term: Term) -> int:
    if type(term) is Name and term.uri:
        return heap.ACKNOWLEDGING if term.uri.endswith("Ack") else heap.PRINTING
    return 0
