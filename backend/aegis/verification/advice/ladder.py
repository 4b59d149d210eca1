"""The order in which remedies are advised. The first that suits a failure and has not been tried is the next step."""

from aegis.verification.advice import remedies

AFTER_A_MATCH = (
    remedies.mask_anew,
    remedies.mask_for_the_shots,
    # Restrictions that the user has set.
    remedies.drop_the_retouch,
    remedies.mask_the_whole_head,
    remedies.use_the_default_method,
    remedies.lift_epsilon,
    remedies.lift_steps,
    remedies.leave_subtle,
    remedies.optimise_on_the_usual_recognizers,
    remedies.try_other_faces,
    remedies.lift_tries,
    remedies.optimise_on_a_lone_match,
    # More change.
    remedies.use_strong,
    remedies.use_strong_and_reshape,
    remedies.use_another_seed,
    remedies.optimise_on_those_that_match,
)

# A stronger push would only make the owner stand out more.
AFTER_LEAST_ALIKE = (
    remedies.mask_anew,
    remedies.try_other_faces,
    remedies.lift_tries,
    remedies.use_another_seed,
    remedies.reshape,
    remedies.allow_least_alike,
)

AFTER_A_LOST_FACE = (
    remedies.mask_anew,
    remedies.try_other_faces,
    remedies.lift_tries,
    remedies.use_another_seed,
)
