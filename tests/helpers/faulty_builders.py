"""Builders that are wrong on very few tables. Each is a function that plants its fault.

They are made for tanh in e4m3, which has twins and banks.
"""

from fpcheck.reference.constructions.flat_tail import banks, builders, detectors, gradients

Z, F, H, G = 1.25, 13.0, 0.75, -26.0
OTHER_Z, OTHER_H = -3.0, 1.5


def doubled(terms):
    return [(unit, 2 * weight) for unit, weight in terms]


def one_triple(patch):
    def gradient_terms(found, z, h, g, bound):
        terms = gradients.gradient_terms(found, z, h, g, bound)
        return doubled(terms) if (z[0], h, g[0]) == (Z, H, G) else terms

    patch.setattr(builders, "gradient_terms", gradient_terms)


def one_triple_under_one_bound(patch):
    def gradient_terms(found, z, h, g, bound):
        is_spoilt = bound == OTHER_H and g == [G] and z == [Z] and h == H
        return gradients.gradient_terms(found, z, -h if is_spoilt else h, g, bound)

    patch.setattr(builders, "gradient_terms", gradient_terms)


def rows_of(table):
    return zip(table.x.tolist(), table.h.tolist(), table.g.tolist(), strict=True)


def one_triple_left_out(patch):
    def all_gradient_terms(table, found, bound, progress):
        rows = [row for row in rows_of(table) if any(row[2]) and row != ([Z], H, [G])]
        return [term for row in rows for term in builders.gradient_terms(found, *row, bound)]

    patch.setattr(builders, "_all_gradient_terms", all_gradient_terms)


def one_path(patch):
    def plan_paths(points, layers, z, g):
        return real(points, layers, z, points.format.next_up(g) if (z, g) == (Z, G) else g)

    real = gradients.plan_paths
    patch.setattr(gradients, "plan_paths", plan_paths)


def one_value(patch):
    def value_terms(found, z, f, bound):
        return real(found, z, -f if f == F and z == [Z] else f, bound)

    real = builders.value_terms
    patch.setattr(builders, "value_terms", value_terms)


def one_wide_threshold(patch):
    """The detector of Z also fires at its neighbour."""

    def place_threshold(points, t, level):
        return real(points, points.format.next_up(t) if t == Z else t, level)

    real = detectors.place_threshold
    patch.setattr(detectors, "place_threshold", place_threshold)


def overflow_under_another_h(patch):
    """One point's output weight suits its own h, and overflows under that of another."""

    def gradient_terms(found, z, h, g, bound):
        is_spoilt = abs(h) == found.circuit.points.format.smallest and z == [Z]
        return gradients.gradient_terms(found, z, h, g, 1.0 if is_spoilt else bound)

    patch.setattr(builders, "gradient_terms", gradient_terms)


def two_rows_meet(patch):
    """Z with the gradient G loses its circuit if OTHER_Z has OTHER_H."""

    def all_gradient_terms(table, found, bound, progress):
        rows = list(rows_of(table))
        has_other = any(z == [OTHER_Z] and h == OTHER_H for z, h, _ in rows)
        kept = [(z, h, g) for z, h, g in rows if not (has_other and z == [Z] and g == [G])]
        circuits = [builders.gradient_terms(found, *row, bound) for row in kept if any(row[2])]
        return [term for terms in circuits for term in terms]

    patch.setattr(builders, "_all_gradient_terms", all_gradient_terms)


def two_points_share_a_key(patch):
    """Z gets the threshold of OTHER_Z, if that is built already."""

    def threshold(self, coordinate, sign, t, layer):
        if t == Z and (coordinate, sign, OTHER_Z, layer) in self._thresholds:
            t = OTHER_Z
        return real(self, coordinate, sign, t, layer)

    real = detectors.Detectors.threshold
    patch.setattr(detectors.Detectors, "threshold", threshold)


def one_point_right_after_another(patch):
    def inner_gate(found, z, g):
        follows = getattr(found, "last_point", None) == Z and z == [OTHER_Z]
        found.last_point = z[0]
        return real(found, z, [-g[0]] if follows else g)

    real = gradients.inner_gate
    patch.setattr(gradients, "inner_gate", inner_gate)


def values_before_gradients(patch):
    def assemble(request, found, progress):
        table, bound = request.table, request.largest_upstream
        terms = builders._all_value_terms(table, found, bound)
        terms += builders._all_gradient_terms(table, found, bound, progress)
        found.circuit.unit(found.circuit.depth, terms, 0.0)
        return found.circuit.network()

    patch.setattr(builders, "_assemble", assemble)


def a_bank_of_five_forgets_one(patch):
    real = banks.bank_miss
    patch.setattr(
        banks, "bank_miss", lambda found, hits: real(found, hits[:4] if len(hits) == 5 else hits)
    )


def a_bank_with_one_large_weight(patch):
    real = banks.bank_units
    patch.setattr(banks, "bank_units", lambda *given: doubled(real(*given)[:1]))


def one_triple_loses_a_term(patch):
    def all_gradient_terms(table, found, bound, progress):
        terms = []
        for row in rows_of(table):
            if any(row[2]):
                made = list(builders.gradient_terms(found, *row, bound))
                terms += made[:1] if row == ([Z], H, [G]) else made
        return terms

    patch.setattr(builders, "_all_gradient_terms", all_gradient_terms)


def a_table_of_one_row_loses_its_sign(patch):
    real = builders.bank_terms
    patch.setattr(
        builders,
        "bank_terms",
        lambda found, x, f, plan: real(found, x, [abs(f[0])] if len(f) == 1 else f, plan),
    )


def a_table_of_five_rows_loses_one(patch):
    def bank_terms(found, x, f, plan):
        return real(found, x, [0.0, *f[1:]] if len(f) == 5 else f, plan)

    real = builders.bank_terms
    patch.setattr(builders, "bank_terms", bank_terms)


# Each fault, and the part of the proof that finds it
FAULTS = {
    one_triple: "gradient circuit",
    one_triple_under_one_bound: "gradient circuit",
    one_triple_left_out: "outline",
    one_triple_loses_a_term: "outline",
    a_table_of_one_row_loses_its_sign: "outline",
    a_table_of_five_rows_loses_one: "assembly",
    one_path: "inner gate",
    one_value: "value circuit",
    one_wide_threshold: "hit",
    overflow_under_another_h: "gradient circuit",
    two_rows_meet: "outline",
    two_points_share_a_key: "assembly",
    one_point_right_after_another: "assembly",
    values_before_gradients: "outline",
    a_bank_of_five_forgets_one: "bank's miss",
    a_bank_with_one_large_weight: "bank",
}
