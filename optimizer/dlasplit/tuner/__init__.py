"""Running a study: opening its boards, feeding them plans and recording what comes back."""
