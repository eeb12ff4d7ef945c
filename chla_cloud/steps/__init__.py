"""The steps that users call: each joins the stages below it for one job."""
