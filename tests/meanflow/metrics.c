#include "images/quality.h"
#include "models.h"
#include "spaces.h"

TEST(mmd_of_single_points)
{
    manifold torus = manifold_torus(2);
    double mmd[2];
    manifold_mmd(&torus, &(manifold_kernels){2, {{2}, {2, true}}}, ROW(0.1, 1),
                 ROW(2 * AD_PI - 0.2, 1.4), mmd);
    ASSERT_VALUES(VECTOR(mmd[0], mmd[1]), 1e-12, sqrt(2 - 2 * exp(-0.5)),
                  sqrt(2 - exp(-0.18) - exp(-0.32)));
}

static double mean_kernel(const manifold *m, ad_tensor x, ad_tensor y, double gamma)
{
    return ad_item(ad_mean_all(ad_exp(ad_scale(manifold_pairwise(m, x, y), -gamma))));
}

TEST_EACH(tiles_add_up_to_the_definition, SPACES)
{
    manifold m = space_number(_i);
    ad_tensor x = manifold_sample_prior(&m, NULL, tape, ad_seed(1), AD_F64, 530),
              y = manifold_sample_prior(&m, NULL, tape, ad_seed(2), AD_F64, 70);
    double mmd, gamma = manifold_kernel_scale(&m, y, 0.03);
    ck_assert_double_eq_tol((70 * mean_kernel(&m, y, y, gamma) - 1) / 69, 0.03, 1e-4);
    manifold_mmd(&m, &(manifold_kernels){1, {{gamma}}}, x, y, &mmd);
    ck_assert_double_eq_tol(mmd * mmd,
                            mean_kernel(&m, x, x, gamma) + mean_kernel(&m, y, y, gamma) -
                                2 * mean_kernel(&m, x, y, gamma),
                            1e-12);
}

TEST(only_the_joint_kernel_sees_how_angles_go_together)
{
    manifold torus = manifold_torus(2);
    ad_tensor angles = ad_scale(ad_uniform(tape, ad_seed(0), AD_F32, AD_SHAPE(500, 2)), 2 * AD_PI),
              first = ad_slice(angles, 1, 0, 1);
    double mmd[2];
    manifold_mmd(&torus, &(manifold_kernels){2, {{1}, {1, true}}}, angles,
                 ad_concat((ad_tensor[]){first, first}, 2, 1), mmd);
    ck_assert(mmd[0] > 0.3 && mmd[1] < 0.08);
}

TEST(the_floor_is_that_of_two_samples_of_one_law)
{
    meanflow_domain domain = {manifold_euclidean(2)};
    meanflow_model *model = make_model(settings_with("prior=standard"), domain, NULL, AD_F32);
    meanflow_data all = random_rows(&domain, 3000), test = {200, all.points + (ptrdiff_t)2 * 2800};
    all.rows = 2800;
    ad_pool *pool = ad_pool_create(ad_cpu(), 2, NULL);
    meanflow_comparison c = {model, all, test, 1000, 30};
    meanflow_scores floor, prior;
    double of_test_rows, of_itself;
    ASSERT_OK(meanflow_choose_kernels(&c, false, pool, &error) &&
              meanflow_compare(&c, MEANFLOW_TRAINING_ROWS, (meanflow_sampling){0}, pool, &floor,
                               &error) &&
              meanflow_compare(&c, MEANFLOW_PRIOR, (meanflow_sampling){0}, pool, &prior, &error) &&
              meanflow_nearness(&c, NULL, pool, &of_test_rows, &error));
    /* For N(0, I) in the plane the mean kernel is 1 / (1 + 4 gamma), and E MMD^2 = 2 (1 - that) /
     * n. */
    ASSERT_VALUES(VECTOR(c.kernels.each[1].gamma / (7. / 12), c.kernels.each[2].gamma / (97. / 12)),
                  0.08, 1, 1);
    ASSERT_VALUES(VECTOR(floor.mean[2], prior.mean[2]), 0.012, sqrt(2 * 0.97 / 200),
                  sqrt(2 * 0.97 / 200));
    c.test = all;
    ASSERT_OK(meanflow_nearness(&c, NULL, pool, &of_itself, &error));
    ck_assert(of_itself == 0 && of_test_rows > 0.02 && of_test_rows < 0.05);
    ad_pool_destroy(pool);
    meanflow_model_destroy(model);
}

TEST_EACH(the_density_of_any_flow_integrates_to_one, SPACES)
{
    meanflow_domain domain = {space_number(_i)};
    meanflow_model *model =
        make_model(settings_with("prior=standard scaling=none"), domain, NULL, AD_F32);
    ad_block_assign(model->average,
                    ad_scale(ad_normal(tape, ad_seed(5), AD_F32, AD_SHAPE(model->average.count)),
                             _i == HYPERBOLIC ? 0.1 : 0.22));
    meanflow_field field = meanflow_trained_field(model, tape, (meanflow_condition){0});
    ad_tensor x = meanflow_noise(model, tape, ad_seed(1), 6000);
    ad_tensor log_ratio = ad_sub(meanflow_log_density(&field, x, 8),
                                 manifold_log_prior(&domain.space, NULL, x)),
              ratio = ad_exp(log_ratio);
    double spread = sqrt(ad_item(ad_mean_all(ad_square(ad_shift(ratio, -1)))));
    ck_assert_double_gt(spread, 0.03);
    ASSERT_VALUES(ad_mean_all(ratio), 4 * spread / sqrt(6000), 1);
    meanflow_model_destroy(model);
}

TEST(frechet_distance_of_known_gaussians)
{
    /* Covariances diag(2, 8) / 3, and the same turned by 45 degrees and moved by (3, 4). */
    ad_tensor a = MATRIX(4, 1, 0, -1, 0, 0, 2, 0, -2),
              turn = ad_scale(MATRIX(2, 1, 1, -1, 1), sqrt(0.5));
    double trace_of_root = sqrt(50. / 9 + 2 * 16. / 9);
    ck_assert_double_eq_tol(frechet_distance(a, ad_add(ad_matmul(a, turn), ROW(3, 4))),
                            25 + 20. / 3 - 2 * trace_of_root, 1e-10);
    ck_assert_double_eq_tol(frechet_distance(a, a), 0, 1e-10);
}

TEST(coverage_reaches_the_third_neighbour)
{
    ad_tensor reference = MATRIX(5, 0, 1, 2, 3, 4);
    ck_assert_double_eq_tol(coverage(reference, MATRIX(5, -3.1, -2.9, 2.5, 6.9, 7.1)), 0.6, 1e-12);
}
