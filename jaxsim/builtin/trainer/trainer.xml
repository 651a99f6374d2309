<?xml version="1.0"?>
<!-- A made-up two-seat trainer: low wing, fixed gear, 150 hp. It models no real aircraft. -->
<fdm_config name="trainer" version="2.0" release="PRODUCTION">
  <metrics>
    <wingarea unit="FT2"> 140 </wingarea>
    <wingspan unit="FT"> 32 </wingspan>
    <chord unit="FT"> 4.4 </chord>
    <location name="AERORP" unit="IN"> <x> 80 </x> <y> 0 </y> <z> 0 </z> </location>
    <location name="EYEPOINT" unit="IN"> <x> 80 </x> <y> -10 </y> <z> 24 </z> </location>
    <location name="VRP" unit="IN"> <x> 0 </x> <y> 0 </y> <z> 0 </z> </location>
  </metrics>

  <mass_balance>
    <ixx unit="SLUG*FT2"> 800 </ixx>
    <iyy unit="SLUG*FT2"> 1050 </iyy>
    <izz unit="SLUG*FT2"> 1700 </izz>
    <emptywt unit="LBS"> 1250 </emptywt>
    <location name="CG" unit="IN"> <x> 77 </x> <y> 0 </y> <z> 2 </z> </location>
    <pointmass name="crew">
      <weight unit="LBS"> 340 </weight>
      <location unit="IN"> <x> 82 </x> <y> 0 </y> <z> 4 </z> </location>
    </pointmass>
    <pointmass name="baggage">
      <weight unit="LBS"> 30 </weight>
      <location unit="IN"> <x> 115 </x> <y> 0 </y> <z> 4 </z> </location>
    </pointmass>
  </mass_balance>

  <ground_reactions>
    <contact type="BOGEY" name="nose">
      <location unit="IN"> <x> 30 </x> <y> 0 </y> <z> -40 </z> </location>
      <static_friction> 0.8 </static_friction>
      <dynamic_friction> 0.5 </dynamic_friction>
      <rolling_friction> 0.02 </rolling_friction>
      <spring_coeff unit="LBS/FT"> 3000 </spring_coeff>
      <damping_coeff unit="LBS/FT/SEC"> 600 </damping_coeff>
      <max_steer unit="DEG"> 15 </max_steer>
    </contact>
    <contact type="BOGEY" name="left">
      <location unit="IN"> <x> 92 </x> <y> -50 </y> <z> -40 </z> </location>
      <static_friction> 0.8 </static_friction>
      <dynamic_friction> 0.5 </dynamic_friction>
      <rolling_friction> 0.02 </rolling_friction>
      <spring_coeff unit="LBS/FT"> 3000 </spring_coeff>
      <damping_coeff unit="LBS/FT/SEC"> 600 </damping_coeff>
      <brake_group> LEFT </brake_group>
    </contact>
    <contact type="BOGEY" name="right">
      <location unit="IN"> <x> 92 </x> <y> 50 </y> <z> -40 </z> </location>
      <static_friction> 0.8 </static_friction>
      <dynamic_friction> 0.5 </dynamic_friction>
      <rolling_friction> 0.02 </rolling_friction>
      <spring_coeff unit="LBS/FT"> 3000 </spring_coeff>
      <damping_coeff unit="LBS/FT/SEC"> 600 </damping_coeff>
      <brake_group> RIGHT </brake_group>
    </contact>
  </ground_reactions>

  <propulsion>
    <engine file="trainer_engine">
      <feed> 0 </feed>
      <thruster file="trainer_propeller">
        <location unit="IN"> <x> 4 </x> <y> 0 </y> <z> 2 </z> </location>
        <sense> 1 </sense>
      </thruster>
    </engine>
    <tank type="FUEL">
      <location unit="IN"> <x> 80 </x> <y> 0 </y> <z> -8 </z> </location>
      <capacity unit="LBS"> 220 </capacity>
      <contents unit="LBS"> 180 </contents>
    </tank>
  </propulsion>

  <autopilot file="autopilot"/>

  <flight_control name="controls">
    <!-- An autopilot's commands are added to the pilot's. -->
    <property> ap/elevator_cmd </property>
    <property> ap/aileron_cmd </property>
    <property> ap/rudder_cmd </property>
    <property> ap/throttle_cmd </property>

    <channel name="pitch">
      <summer name="fcs/elevator-demand">
        <input> fcs/elevator-cmd-norm </input>
        <input> fcs/pitch-trim-cmd-norm </input>
        <input> ap/elevator_cmd </input>
        <clipto> <min> -1 </min> <max> 1 </max> </clipto>
      </summer>
      <pure_gain name="fcs/elevator-demand-rad">
        <input> fcs/elevator-demand </input>
        <gain> 0.4 </gain>
      </pure_gain>
      <actuator name="fcs/elevator-servo">
        <input> fcs/elevator-demand-rad </input>
        <lag> 15 </lag>
        <rate_limit> 1 </rate_limit>
        <output> fcs/elevator-pos-rad </output>
      </actuator>
    </channel>

    <channel name="roll">
      <summer name="fcs/aileron-demand">
        <input> fcs/aileron-cmd-norm </input>
        <input> fcs/roll-trim-cmd-norm </input>
        <input> ap/aileron_cmd </input>
        <clipto> <min> -1 </min> <max> 1 </max> </clipto>
      </summer>
      <pure_gain name="fcs/aileron-demand-rad">
        <input> fcs/aileron-demand </input>
        <gain> 0.3 </gain>
      </pure_gain>
      <actuator name="fcs/aileron-servo">
        <input> fcs/aileron-demand-rad </input>
        <lag> 15 </lag>
        <rate_limit> 1 </rate_limit>
        <output> fcs/left-aileron-pos-rad </output>
      </actuator>
      <pure_gain name="fcs/right-aileron-linkage">
        <input> -fcs/left-aileron-pos-rad </input>
        <output> fcs/right-aileron-pos-rad </output>
      </pure_gain>
    </channel>

    <channel name="yaw">
      <summer name="fcs/rudder-demand">
        <input> fcs/rudder-cmd-norm </input>
        <input> fcs/yaw-trim-cmd-norm </input>
        <input> ap/rudder_cmd </input>
        <clipto> <min> -1 </min> <max> 1 </max> </clipto>
      </summer>
      <pure_gain name="fcs/rudder-demand-rad">
        <input> fcs/rudder-demand </input>
        <gain> 0.35 </gain>
      </pure_gain>
      <actuator name="fcs/rudder-servo">
        <input> fcs/rudder-demand-rad </input>
        <lag> 15 </lag>
        <rate_limit> 1 </rate_limit>
        <output> fcs/rudder-pos-rad </output>
      </actuator>
    </channel>

    <channel name="engine">
      <summer name="fcs/throttle-demand">
        <input> fcs/throttle-cmd-norm </input>
        <input> ap/throttle_cmd </input>
        <clipto> <min> 0 </min> <max> 1 </max> </clipto>
        <output> fcs/throttle-pos-norm </output>
      </summer>
      <!-- Leans the mixture as the air thins. -->
      <pure_gain name="fcs/mixture-demand">
        <input> atmosphere/delta </input>
        <gain> 0.92 </gain>
        <output> fcs/mixture-pos-norm </output>
      </pure_gain>
    </channel>

    <channel name="flaps">
      <kinematic name="fcs/flap-motor">
        <input> fcs/flap-cmd-norm </input>
        <traverse>
          <setting> <position> 0 </position> <time> 0 </time> </setting>
          <setting> <position> 30 </position> <time> 5 </time> </setting>
        </traverse>
        <output> fcs/flap-pos-deg </output>
      </kinematic>
    </channel>
  </flight_control>

  <aerodynamics>
    <alphalimits unit="RAD"> <min> -0.15 </min> <max> 0.26 </max> </alphalimits>

    <axis name="LIFT">
      <function name="aero/lift/alpha">
        <product>
          <p>aero/qbar-area</p>
          <table>
            <independentVar> aero/alpha-rad </independentVar>
            <tableData>
              -0.50  -0.60
              -0.22  -0.85
               0.20   1.25
               0.26   1.42
               0.32   1.30
               0.60   0.85
            </tableData>
          </table>
        </product>
      </function>
      <function name="aero/lift/flaps">
        <product> <p>aero/qbar-area</p> <p>fcs/flap-pos-rad</p> <v>0.8</v> </product>
      </function>
      <function name="aero/lift/elevator">
        <product> <p>aero/qbar-area</p> <p>fcs/elevator-pos-rad</p> <v>0.3</v> </product>
      </function>
    </axis>

    <axis name="DRAG">
      <function name="aero/drag/parasite">
        <product> <p>aero/qbar-area</p> <v>0.031</v> </product>
      </function>
      <function name="aero/drag/induced">
        <product> <p>aero/qbar-area</p> <p>aero/cl-squared</p> <v>0.056</v> </product>
      </function>
      <function name="aero/drag/flaps">
        <product> <p>aero/qbar-area</p> <p>fcs/flap-pos-rad</p> <v>0.06</v> </product>
      </function>
      <function name="aero/drag/sideslip">
        <product> <p>aero/qbar-area</p> <p>aero/mag-beta-rad</p> <v>0.15</v> </product>
      </function>
    </axis>

    <axis name="SIDE">
      <function name="aero/side/sideslip">
        <product> <p>aero/qbar-area</p> <p>aero/beta-rad</p> <v>-0.45</v> </product>
      </function>
      <function name="aero/side/rudder">
        <product> <p>aero/qbar-area</p> <p>fcs/rudder-pos-rad</p> <v>0.12</v> </product>
      </function>
    </axis>

    <axis name="ROLL">
      <function name="aero/roll/sideslip">
        <product>
          <p>aero/qbar-area</p> <p>metrics/bw-ft</p>
          <p>aero/beta-rad</p> <v>-0.045</v>
        </product>
      </function>
      <function name="aero/roll/damping">
        <product>
          <p>aero/qbar-area</p> <p>metrics/bw-ft</p>
          <p>aero/bi2vel</p> <p>velocities/p-aero-rad_sec</p> <v>-0.45</v>
        </product>
      </function>
      <function name="aero/roll/yaw-rate">
        <product>
          <p>aero/qbar-area</p> <p>metrics/bw-ft</p>
          <p>aero/bi2vel</p> <p>velocities/r-aero-rad_sec</p> <v>0.07</v>
        </product>
      </function>
      <function name="aero/roll/aileron">
        <product>
          <p>aero/qbar-area</p> <p>metrics/bw-ft</p>
          <p>fcs/left-aileron-pos-rad</p> <v>0.16</v>
        </product>
      </function>
    </axis>

    <axis name="PITCH">
      <function name="aero/pitch/zero-alpha">
        <product> <p>aero/qbar-area</p> <p>metrics/cbarw-ft</p> <v>0.04</v> </product>
      </function>
      <function name="aero/pitch/alpha">
        <product>
          <p>aero/qbar-area</p> <p>metrics/cbarw-ft</p>
          <p>aero/alpha-rad</p> <v>-0.75</v>
        </product>
      </function>
      <function name="aero/pitch/damping">
        <product>
          <p>aero/qbar-area</p> <p>metrics/cbarw-ft</p>
          <p>aero/ci2vel</p> <p>velocities/q-aero-rad_sec</p> <v>-11</v>
        </product>
      </function>
      <function name="aero/pitch/alpha-rate">
        <product>
          <p>aero/qbar-area</p> <p>metrics/cbarw-ft</p>
          <p>aero/ci2vel</p> <p>aero/alphadot-rad_sec</p> <v>-4</v>
          <!-- Alpha's rate has no bound in a wind from the side, as at the end of a landing roll. -->
          <table>
            <independentVar> aero/mag-beta-deg </independentVar>
            <tableData>
              30  1
              60  0
            </tableData>
          </table>
        </product>
      </function>
      <function name="aero/pitch/elevator">
        <product>
          <p>aero/qbar-area</p> <p>metrics/cbarw-ft</p>
          <p>fcs/elevator-pos-rad</p> <v>-1.0</v>
        </product>
      </function>
      <function name="aero/pitch/flaps">
        <product>
          <p>aero/qbar-area</p> <p>metrics/cbarw-ft</p>
          <p>fcs/flap-pos-rad</p> <v>-0.08</v>
        </product>
      </function>
    </axis>

    <axis name="YAW">
      <function name="aero/yaw/sideslip">
        <product>
          <p>aero/qbar-area</p> <p>metrics/bw-ft</p>
          <p>aero/beta-rad</p> <v>0.1</v>
        </product>
      </function>
      <function name="aero/yaw/damping">
        <product>
          <p>aero/qbar-area</p> <p>metrics/bw-ft</p>
          <p>aero/bi2vel</p> <p>velocities/r-aero-rad_sec</p> <v>-0.11</v>
        </product>
      </function>
      <function name="aero/yaw/roll-rate">
        <product>
          <p>aero/qbar-area</p> <p>metrics/bw-ft</p>
          <p>aero/bi2vel</p> <p>velocities/p-aero-rad_sec</p> <v>-0.02</v>
        </product>
      </function>
      <function name="aero/yaw/rudder">
        <product>
          <p>aero/qbar-area</p> <p>metrics/bw-ft</p>
          <p>fcs/rudder-pos-rad</p> <v>-0.07</v>
        </product>
      </function>
    </axis>
  </aerodynamics>
</fdm_config>
