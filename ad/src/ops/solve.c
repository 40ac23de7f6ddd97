/* Linear systems. With a x = b, the tangent is a^-1 (db - da x). */
#include "lapack.h"

static ad_tensor solve_by(ad_routine routine, ad_tensor a, ad_tensor b);

static ad_routine routine_of(const ad_call *call)
{
    return *(const ad_routine *)call->attributes;
}

static ad_tensor solve_jvp(const ad_call *call, const ad_tensor *tangents)
{
    ad_tensor change = tangents[1];
    if (!ad_is_none(tangents[0])) {
        ad_tensor moved = ad_matmul(tangents[0], call->out);
        change = ad_is_none(change) ? ad_neg(moved) : ad_sub(change, moved);
    }
    return solve_by(routine_of(call), call->in[0], change);
}

static void solve_vjp(const ad_call *call, ad_tensor d, const bool *wanted, ad_tensor *shares)
{
    static const ad_routine of_transpose[] = {[AD_SOLVE] = AD_SOLVE,
                                              [AD_SOLVE_LOWER] = AD_SOLVE_UPPER,
                                              [AD_SOLVE_UPPER] = AD_SOLVE_LOWER};
    shares[1] = solve_by(of_transpose[routine_of(call)], ad_transposed(call->in[0]), d);
    if (wanted[0])
        shares[0] = ad_neg(ad_transposed_product(shares[1], false, call->out, true));
}

/* The leading axes are the same, and a triangular a has its zeros. */
static ad_tensor solve_by(ad_routine routine, ad_tensor a, ad_tensor b)
{
    static const ad_op op = {.name = "solve",
                             .shape = ad_lapack_shape,
                             .value = ad_lapack_value,
                             .joint_jvp = solve_jvp,
                             .joint_vjp = solve_vjp};
    return ad_apply(&op, (ad_tensor[]){a, b}, 2, &routine, sizeof routine);
}

static ad_tensor solve_any(ad_routine routine, ad_tensor a, ad_tensor b)
{
    const ad_shape left = ad_shape_of(a), right = ad_shape_of(b);
    if (right.rank == 1)
        return ad_squeeze(solve_any(routine, a, ad_unsqueeze(b, 1)), -1);
    ad_shape batch = ad_batch_of(left);
    const ad_shape other = ad_batch_of(right);
    const int64_t n = ad_dim(a, -1);
    if (right.rank < 2 || ad_dim(b, -2) != n || !ad_shape_join(&batch, &other))
        return ad_fail(
            a.tape, "solve(%s, %s): the shapes must be [..., n, n], and [..., n, k] or [n]",
            ad_describe(ad_dtype_of(a), left).text, ad_describe(ad_dtype_of(b), right).text);
    if (left.rank == 2 && right.rank > 2 && n > 0) { /* one factorisation serves all columns */
        ad_tensor columns = ad_transpose(b, 0, -2);
        ad_tensor x = solve_by(routine, a, ad_reshape(columns, AD_SHAPE(n, ad_count(b) / n)));
        return ad_transpose(ad_reshape(x, ad_shape_of(columns)), 0, -2);
    }
    return solve_by(routine, ad_broadcast(a, ad_with_matrix(batch, n, n)),
                    ad_broadcast(b, ad_with_matrix(batch, n, ad_dim(b, -1))));
}

ad_tensor ad_solve(ad_tensor a, ad_tensor b)
{
    return ad_check_matrices(a, true, "solve") ? solve_any(AD_SOLVE, a, b) : ad_failed(a.tape);
}

ad_tensor ad_inverse(ad_tensor a)
{
    if (!ad_check_matrices(a, true, "inverse"))
        return ad_failed(a.tape);
    return ad_solve(a, ad_eye(a.tape, ad_dtype_of(a), ad_dim(a, -1)));
}

ad_tensor ad_solve_triangular(ad_tensor a, ad_tensor b, ad_triangle triangle)
{
    if (!ad_check_matrices(a, true, "solve_triangular"))
        return ad_failed(a.tape);
    if (triangle == AD_LOWER)
        return solve_any(AD_SOLVE_LOWER, ad_tril(a, 0), b);
    return solve_any(AD_SOLVE_UPPER, ad_triu(a, 0), b);
}
