# Deploys to AWS from GitHub Actions without a stored credential. Copy it to .github/workflows/deploy.yml in the
# repository of your snowchute.toml. docs/deploy-ci.md lists the prerequisites, and the steps for the other clouds.
name: Deploy

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read
  # Allows the job to request GitHub's OIDC token.
  id-token: write

# Cancelling a run could interrupt Terraform while it holds the state's lock.
concurrency:
  group: deploy-prod
  cancel-in-progress: false

jobs:
  deploy:
    runs-on: ubuntu-24.04
    environment: prod
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Require remote state, because the runner's files are discarded
        run: test -f deployments/aws-prod/backend.tf
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_wrapper: false
      - name: Install snowchute
        run: pipx install "$WHEEL_URL"
        env:
          WHEEL_URL: ${{ vars.SNOWCHUTE_WHEEL_URL }}
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - run: snowchute deploy --cloud aws --env prod --yes
        env:
          # Terraform authenticates to Snowflake with the AWS role too.
          SNOWFLAKE_AUTHENTICATOR: WORKLOAD_IDENTITY
          SNOWFLAKE_WORKLOAD_IDENTITY_PROVIDER: AWS
          SNOWFLAKE_USER: ${{ vars.SNOWFLAKE_USER }}
          SNOWFLAKE_ROLE: ACCOUNTADMIN
